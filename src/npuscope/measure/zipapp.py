"""Packs the probe into one file that any Python from 3.9 on can run."""

import io
import json
import zipfile
from pathlib import Path

from npuscope import probe
from npuscope.measure.chips import known_chips
from npuscope.probe import chips

FILE_NAME = "npuscope-probe.pyz"
_PACKAGE = "npuscope_probe"


def build_zipapp() -> bytes:
    folder = Path(probe.__file__).parent
    sources = {
        f"{_PACKAGE}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for path in sorted(folder.rglob("*.py"))
    }
    sources[f"{_PACKAGE}/{chips.FILE_NAME}"] = json.dumps(known_chips()).encode()
    sources["__main__.py"] = f"import {_PACKAGE}.__main__\n".encode()
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, source in sources.items():
            # Stored as it is, since a small image's Python may lack zlib.
            archive.writestr(zipfile.ZipInfo(name), source)
    return buffer.getvalue()
