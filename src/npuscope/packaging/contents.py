"""A package's files, in memory."""

import hashlib
import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from npuscope.estimators.memory import weights_in_ram
from npuscope.estimators.tflite_micro.arena import resource_count
from npuscope.estimators.tflite_micro.kernels import KERNELS, VARIANTS, variants_for
from npuscope.graph.compiled import compiler_text
from npuscope.graph.model import Tensor
from npuscope.packaging.build import Build
from npuscope.packaging.self_test import SelfTest, self_test
from npuscope.packaging.templating import render
from npuscope.probe.board import DELEGATE_LIBRARIES
from npuscope.progress import Progress
from npuscope.reports.package import package_facts
from npuscope.results.package import Package

README = "README.md"
_NEUTRON = "AddCustom(tflite::GetString_NEUTRON_GRAPH(), tflite::Register_NEUTRON_GRAPH())"
_C_TYPES = {"float32": "float", "float64": "double", "bool": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_ARENA_PLACES = {"tcm": "the DTCM", "ram": "the OCRAM", "sdram": "external SDRAM"}


@dataclass(frozen=True)
class Contents:
    package: Package
    files: dict[str, bytes]
    """By their names, which are safe in any folder or archive."""


def contents_of(build: Build, name: str, progress: Progress) -> Contents:
    scenario, shipped = build.scenario, build.shipped
    is_mcu = scenario.target.kind == "mcu"
    test, warnings = self_test(
        scenario.graph, shipped, on_micro=is_mcu, accelerated=scenario.engine != "cpu", progress=progress
    )
    package = _described(build, name, test)
    package.warnings += warnings
    values = {
        "package": package,
        "facts": package_facts(package),
        "name": name,
        "target": scenario.target,
        "shipped": shipped,
        "sides": (("input", shipped.main.inputs), ("output", shipped.main.outputs)),
        "test": test,
    }
    files = (_for_mcu if is_mcu else _for_linux)(build, package, test, values)
    package.files = list(files)
    return Contents(package, files)


def _described(build: Build, name: str, test: SelfTest | None) -> Package:
    scenario, shipped, profile = build.scenario, build.shipped, build.profile
    memory, ram_bytes, variants = profile.memory, None, {}
    if scenario.target.kind == "mcu":
        weights = weights_in_ram(scenario, len(shipped.data), uses_npu=scenario.engine == "npu")
        ram_bytes = (memory.arena_bytes or 0) + sum(weights.values())
        variants = variants_for(shipped.all_operators)
    return Package(
        model=profile.model,
        target=scenario.target.id,
        name=name,
        engine=scenario.engine,
        accelerator=scenario.target.accelerator_name(scenario.engine),
        compiler=compiler_text(shipped) if shipped.compilation else None,
        files=[],
        operators=sorted({operator.op for operator in shipped.all_operators}),
        variants=dict(sorted(variants.items())),
        latency=profile.latency,
        arena_bytes=memory.arena_bytes,
        ram_bytes=ram_bytes,
        model_bytes=len(shipped.data),
        code_bytes=memory.code_bytes,
        flash_bytes=(memory.code_bytes or 0) + len(shipped.data),
        tolerances=[output.tolerance for output in test.outputs] if test else None,
        warnings=list(profile.warnings),
    )


def _for_mcu(
    build: Build, package: Package, test: SelfTest | None, values: dict[str, Any]
) -> dict[str, bytes]:
    scenario, name, uses_npu = build.scenario, package.name, package.engine == "npu"
    variants = package.variants
    headers = {VARIANTS[op].header for op in variants} | ({"neutron/neutron.h"} if uses_npu else set())
    arrays = [*test.inputs, *(output.values for output in test.outputs)] if test else []
    values = values | {
        "NAME": name.upper(),
        "c_type": _c_type,
        "headers": sorted(headers),
        "registrations": [_registration(op, variants.get(op)) for op in package.operators],
        "variable_count": resource_count(build.shipped),
        "uses_npu": uses_npu,
        "fetches_weights": scenario.fetches_weights,
        "model_in_ram": build.model_in_ram,
        "is_uncached": uses_npu and scenario.target.compiler_target == "imxrt700",
        "arena_place": scenario.target.cpu.cache_bytes and _ARENA_PLACES[scenario.cpu.places.arena],
        "test_bytes": sum(array.nbytes for array in arrays),
    }
    sources = ("model.h", "model.cpp", "model_data.c", "self_test.c")
    return {
        README: render("mcu.md", **values),
        f"{name}.cmake": render("model.cmake", **values),
        **{f"{name}_{source}": render(source, **values) for source in sources},
    }


def _c_type(tensor: Tensor) -> str:
    return _C_TYPES.get(tensor.dtype, "uint8_t")


def _registration(op: str, variant: str | None) -> str:
    if op not in KERNELS:
        return _NEUTRON
    return f"{KERNELS[op].method}({f'tflite::Register_{op}_{variant}()' if variant else ''})"


def _for_linux(
    build: Build, package: Package, test: SelfTest | None, values: dict[str, Any]
) -> dict[str, bytes]:
    scenario, name, data = build.scenario, package.name, build.shipped.data
    npu, model_file = scenario.accelerator, f"{package.stem}.tflite"
    values = values | {
        "model_file": model_file,
        "family": npu and npu.family,
        "delegate": npu and (npu.delegate or DELEGATE_LIBRARIES[npu.family]),
        "caches_graph": npu and npu.family == "vx" and package.engine == "npu",
        "digest": hashlib.sha256(data).hexdigest()[:12],
        "threads": scenario.options.threads,
    }
    files = {
        README: render("linux.md", **values),
        f"{name}_model.py": render("model.py", **values),
        model_file: data,
    }
    if test:
        arrays: dict[str, Any] = {f"input_{at}": each for at, each in enumerate(test.inputs)}
        arrays |= {f"expected_{at}": each.values for at, each in enumerate(test.outputs)}
        np.savez(archive := io.BytesIO(), **arrays)
        files[f"{name}_self_test.npz"] = archive.getvalue()
    return files
