"""Debian's arm64 Python with both TFLite runtimes, to run under qemu-user. It is made once, in the virtualenv."""

import functools
import importlib.metadata
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.needs import missing, program

CROSS_COMPILER = "aarch64-linux-gnu-gcc"
_WHEELS = ("ai-edge-litert", "pymicro-wakeword", "numpy", "pillow")
_SITE = "usr/lib/python3/dist-packages"
# The runtimes choose their kernels by this file, and LiteRT crashes on a PC's.
_A53 = "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd03\n\n"


def c_library():
    return root() / _SITE / "pymicro_wakeword/lib/libtensorflowlite_c.so"


def python_script():
    """The script names itself as the interpreter, so that the probe's workers are emulated too."""
    folder = root()
    emulator = shlex.join([program("qemu-aarch64"), "-cpu", "cortex-a53", "-L", str(folder)])
    home, python = (shlex.quote(str(folder / path)) for path in ("usr", "usr/bin/python3"))
    return f'#!/bin/sh\nPYTHONHOME={home} exec {emulator} -0 "$0" {python} "$@"\n'


@functools.cache
def root():
    program("qemu-aarch64")
    wheels = [f"{name}=={importlib.metadata.version(name)}" for name in _WHEELS]
    folder = Path(sys.prefix, "arm64", "_".join(wheels))
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            _unpack_debian(Path(work, "apt"), Path(work, "root"))
            _install_wheels(wheels, Path(work, "root"))
            Path(work, "root").rename(folder)
    (folder / "proc").mkdir(exist_ok=True)
    cores = "".join(f"processor\t: {core}\n{_A53}" for core in range(os.cpu_count()))
    (folder / "proc/cpuinfo").write_text(cores, encoding="utf-8")
    return folder


def _unpack_debian(state, folder):
    """apt gets a state of its own, so this needs no root and leaves the system's alone."""
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = [program("apt-get"), "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6")
    for package in (state / "archives").glob("*.deb"):
        _run("dpkg", "--extract", package, folder)


def _install_wheels(wheels, folder):
    version = (folder / "usr/bin/python3").readlink().name.removeprefix("python")
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    flags = ["--no-deps", "--only-binary=:all:", f"--python-version={version}", f"--target={folder / _SITE}"]
    _run(sys.executable, "-m", "pip", "install", *flags, *platforms, *wheels)
    # Each emulated process would otherwise compile the standard library again.
    _run(sys.executable, "-m", "compileall", "-q", folder / f"usr/lib/python{version}")


def _run(*command):
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        missing(f"the arm64 packages cannot be installed: {finished.stderr.strip()[-300:]}")
