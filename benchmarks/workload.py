"""Whole-process time of `fit` on a workload of 20 models and every chip, beside the 20 separate fits.

python benchmarks/workload.py
"""

import tempfile
from pathlib import Path

from timing import run_command

from npuscope import ModelBuilder

ROUNDS = 2
MODELS = 20
GOAL = 1.0


def write_workload(folder):
    """Depthwise-separable networks of 7 to 45 layers, no two alike."""
    paths = []
    for number in range(MODELS):
        model = ModelBuilder(seed=number)
        x = model.conv(model.input([1, 32 + 4 * number, 32 + 4 * number, 3]), 16, 3, stride=2)
        for block in range(2 + number):
            x = model.conv(model.depthwise(x, 3), 16 + 8 * (block // 2), 1)
        x = model.softmax(model.dense(model.mean(x), 10))
        paths.append(model.save(folder / f"model{number}.tflite", x))
    entries = (f'[[models]]\nfile = "{path.name}"\nrate = "1Hz"\nbudget = "500ms"\n' for path in paths)
    (folder / "workload.toml").write_text("\n".join(entries))
    return paths


def seconds(home, commands):
    usages = [run_command(home, "fit", *command) for command in commands]
    if failed := next((usage for usage in usages if usage.code), None):
        raise SystemExit(failed.errors)
    return sum(usage.wall_s for usage in usages)


def main():
    times = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = {
            "separate": [(path, "--budget", "500ms") for path in write_workload(folder)],
            "workload": [(folder / "workload.toml",)],
        }
        for number in range(ROUNDS):
            for case, commands in cases.items():
                (home := folder / f"{case}{number}").mkdir()
                for cache in ("cold", "repeated"):
                    times.setdefault((cache, case), []).append(seconds(home, commands))
    print(f"| Cache | Separate fits, s | Workload, s | Ratio (goal: {GOAL}) |\n|---|---|---|---|")
    for cache in ("cold", "repeated"):
        separate, together = (min(times[cache, case]) for case in cases)
        print(f"| {cache} | {separate:.1f} | {together:.1f} | {together / separate:.2f} |")


if __name__ == "__main__":
    main()
