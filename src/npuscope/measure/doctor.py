"""Says what is installed, here or on a device, and what each missing thing would add."""

import importlib.metadata
import importlib.util
import shutil
from collections.abc import Iterator
from typing import Any

from npuscope.compilers import onnx_tool
from npuscope.compilers.neutron import find_compiler
from npuscope.errors import InputError, ToolError
from npuscope.measure.device_file import Device
from npuscope.measure.locks import Watcher
from npuscope.measure.readings.board import neutron_driver
from npuscope.measure.readings.ticks import driver_gives_ticks
from npuscope.measure.status import describe, detect
from npuscope.measure.survey import Surveyed, survey_device
from npuscope.measure.zipapp import FILE_NAME, build_zipapp
from npuscope.probe.board import DRIVER_NODES
from npuscope.probe.delegates import TITLES
from npuscope.probe.inventory import inventory
from npuscope.probe.protocol import parse_line
from npuscope.results.devices import Checkup, Tool

_INVENTORY_TIMEOUT_S = 60
_FULL_IMAGE = "Install NXP's imx-image-full."


def examine(device: Device, watcher: Watcher) -> Checkup:
    if device.address.is_mcu:
        firmware = _tool("Model runner firmware", "answers", "Runs models on the MCU", "")
        return Checkup(
            device=describe(device, detect(device), online=True), tools=[firmware, _neutron_compiler()]
        )
    board = survey_device(device, watcher)
    local = device.address.kind == "local"
    tools = [*(_host_tools() if local else ()), *_board_tools(board, _inventory(board))]
    return Checkup(device=describe(device, board.detected(), online=True), tools=tools)


def _host_tools() -> list[Tool]:
    hub = all(importlib.util.find_spec(name) for name in ("fastapi", "dbos", "uvicorn"))
    converter = onnx_tool.VERSION if onnx_tool.find_python() else None
    return [
        _tool("Vela", _version("ethos-u-vela"), "i.MX 93 estimates and runs", "pip install ethos-u-vela"),
        _neutron_compiler(),
        _tool("onnx2tf", converter, "ONNX models", onnx_tool.INSTALL),
        _tool("ssh", shutil.which("ssh"), "Runs on Linux boards", "Install an OpenSSH client."),
        _tool("pyserial", _version("pyserial"), "Runs on MCUs over serial", "pip install pyserial"),
        _tool("Hub libraries", hub, "serve and worker", "pip install 'npuscope[hub]'"),
    ]


def _neutron_compiler() -> Tool:
    step = "Install NXP's eIQ Neutron SDK on this machine."
    try:
        path = find_compiler()
    except InputError as error:
        path, step = None, str(error)
    return _tool(
        "Neutron compiler", str(path) if path else None, "NXP's cycle counts; plain models on Neutron", step
    )


def _board_tools(board: Surveyed, loaded: dict[str, Any]) -> Iterator[Tool]:
    found, local = board.survey.board, board.device.address.kind == "local"
    if not local:
        yield _tool("Python 3.9+", board.survey.python, "Percentiles and pipelines", _FULL_IMAGE)
    if loaded:
        step = loaded["runtime_error"] or "Install imx-image-full, or set TFLITE_LIBRARY_PATH."
        yield _tool("TFLite runtime", loaded["runtime"], "Runs models", step)
        yield _tool("Layer profiler", loaded["layers"], "Per-layer times", "Use --runner benchmark_model.")
        has_both = loaded["numpy"] and loaded["pillow"]
        yield _tool("numpy and Pillow", has_both, "run --images", "pip install numpy pillow")
    if found.compatible or not local:
        yield _tool("benchmark_model", found.benchmark_model, "Runs with no Python", _FULL_IMAGE)
    for kind in dict.fromkeys(found.accelerators.values()):
        adds, node = f"Runs through {TITLES[kind]}", DRIVER_NODES[kind]
        yield _tool(f"{TITLES[kind]} delegate", found.delegates.get(kind), adds, _FULL_IMAGE)
        yield _tool(f"{TITLES[kind]} driver", kind in found.drivers and node, adds, "Boot NXP's kernel.")
        if kind == "vx":
            step = "Boot with galcore.gpuProfiler=1."
            yield _tool("VX counters", found.vx_counters, "Per-layer cycles and DDR traffic", step)
        elif kind == "neutron":
            step = "Its version is unknown; runs try all the same."
            if driver := neutron_driver(board.facts):
                step = f"The driver is {driver}; use a newer image."
            yield _tool("Neutron 3.0.1+", driver_gives_ticks(driver) and driver, "Per-tick times", step)
    if found.compatible and loaded:
        step = "Install perf." if found.ddr_events else "No DDR counters are known on this chip or kernel."
        perf = found.ddr_events is not None and loaded["perf"]
        yield _tool("perf and DDR counters", perf, "DDR bandwidth", step)


def _inventory(board: Surveyed) -> dict[str, Any]:
    python, transport = board.survey.python, board.transport
    if python is None:
        return {}
    if board.device.address.kind == "local" and board.survey.board.library is None:
        return inventory()  # with no other library to load, this cannot crash, and need not wait for a run
    with transport.workspace() as folder:
        path = transport.put(folder, {FILE_NAME: build_zipapp()})[FILE_NAME]
        finished = transport.run(folder, [python, path, "--inventory"], timeout_s=_INVENTORY_TIMEOUT_S)
    loaded = parse_line(finished.stdout.strip().rpartition("\n")[2])
    if not loaded:
        raise ToolError(f"The probe on {board.device.name} {finished.outcome}.", raw_log=finished.log)
    return loaded


def _tool(name: str, found: str | bool | None, adds: str, step: str) -> Tool:
    detail = found if isinstance(found, str) else None
    return Tool(name=name, installed=bool(found), detail=detail, adds=adds, next_step=None if found else step)


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
