"""Times commands on models ten times the usual size, and tries the limits on a model from both sides.

The goal is linear cost: ten times the operators or bytes take at most ten times the CPU time and memory.

    python benchmarks/scale.py
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import run_command

GROWTH = 10
LIMIT_OPERATORS, LIMIT_BYTES = 50_000, 512 << 20
COMMANDS = {
    "inspect": ["inspect"],
    "estimate imx95": ["estimate", "--target", "imx95"],
    "advise imxrt700": ["advise", "--target", "imxrt700"],
    "fit": ["fit"],
}


def write_model(path: Path, kind: str, size: int) -> None:
    from npuscope.graph.builder import ModelBuilder

    builder = ModelBuilder()
    if kind == "operators":  # residual blocks
        x = builder.input((1, 16, 16, 16))
        for _ in range(size // 4):
            x = builder.add(x, builder.conv(builder.depthwise(builder.conv(x, 32, 1)), 16, 1))
    elif kind == "MB":
        x = builder.input((1, 4, 4, 1000))
        for _ in range(size):
            x = builder.conv(x, 1000, 1)
    else:
        x = builder.input((1, 8))
        for _ in range(size):
            x = builder.op("ABS", [x])
    builder.save(path, x)


def built(folder: Path, kind: str, size: int) -> Path:
    """Built in another process, since a command's peak memory starts at that of its parent."""
    path = folder / f"{size}_{kind}.tflite"
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_model, path, kind, size).result()
    return path


def growth_is_linear(folder: Path, kind: str, size: int) -> bool:
    paths = [built(folder, kind, size // GROWTH), built(folder, kind, size)]
    print(
        f"\n{f'{size // GROWTH:,} and {size:,} {kind}':26}{'CPU s':>16}{'ratio':>7}{'peak MB':>14}{'ratio':>7}"
    )
    is_linear = True
    for name, command in COMMANDS.items():
        small, large = (run_command(folder / f"{name} {path.stem}", *command, path) for path in paths)
        if small.code or large.code:
            sys.exit(small.errors + large.errors)
        ratios = large.cpu_s / small.cpu_s, large.peak_mb / small.peak_mb
        note = "  Vela gave up" * ("Vela" in large.errors.partition("warning")[2])
        print(
            f"{name:26}{small.cpu_s:8.1f}{large.cpu_s:8.1f}{ratios[0]:7.1f}"
            f"{small.peak_mb:7.0f}{large.peak_mb:7.0f}{ratios[1]:7.1f}{note}",
            flush=True,
        )
        is_linear &= max(ratios) <= GROWTH
    return is_linear


def limits_hold(folder: Path) -> bool:
    cases = {
        f"{count:,} operators": built(folder, "chain", count)
        for count in (LIMIT_OPERATORS, LIMIT_OPERATORS + 1)
    }
    for size in (LIMIT_BYTES, LIMIT_BYTES + 1):
        path = cases[f"{size:,} bytes"] = built(folder, "chain", 1 + size % 2)
        with path.open("r+b") as file:
            file.truncate(size)
    print(f"\n{'inspect --json':26}{'exit':>6}{'goal':>6}{'CPU s':>8}{'peak MB':>9}")
    hold = True
    for (name, path), goal in zip(cases.items(), (0, 2, 0, 2), strict=True):
        used = run_command(folder / "limits", "inspect", path, "--json")
        print(f"{name:26}{used.code:6}{goal:6}{used.cpu_s:8.1f}{used.peak_mb:9.0f}", flush=True)
        hold &= used.code == goal and (not goal or "limit" in used.errors)
    return hold


def main() -> None:
    print(f"The goal for each ratio is at most {GROWTH}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        met = [
            growth_is_linear(folder, "operators", 5000),
            growth_is_linear(folder, "MB", 100),
            limits_hold(folder),
        ]
    sys.exit(0 if all(met) else "The goal is missed.")


if __name__ == "__main__":
    main()
