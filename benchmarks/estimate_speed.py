"""Whole-process time and memory of `estimate` and `fit`, beside one run of Vela on the same file.

python benchmarks/estimate_speed.py [MODEL]
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import run_command

ROUNDS = 9
MODEL = Path(__file__).resolve().parents[2] / "shared" / "models" / "tf2_mobilenet_v2_1.0_224_ptq.tflite"
VELA_FLAGS = (
    "--accelerator-config ethos-u65-256 --config Arm/vela.ini --system-config Ethos_U65_High_End "
    "--memory-mode Dedicated_Sram --arena-cache-size 393216"
)


def measure(command, folder):
    module, *arguments = command
    usage = run_command(
        Path(folder), *arguments, *["--output-dir", folder] * (module != "npuscope"), module=module
    )
    if usage.code:
        raise SystemExit(usage.errors)
    return usage.wall_s, usage.peak_mb


def main():
    model = Path(sys.argv[1] if sys.argv[1:] else MODEL).resolve()
    fit = ["npuscope", "fit", model, "--budget", "10ms"]
    cases = {
        "Vela": (["ethosu.vela", model, *VELA_FLAGS.split()], None),
        "fit, cold": (fit, 1.25),
        "fit, repeated": (fit, 0.45),
        "fit, another budget": ([*fit[:-1], "20ms"], None),
        "estimate imxrt700, making the database": (["npuscope", "estimate", model, "-t", "imxrt700"], None),
        **{
            f"estimate {chip}": (["npuscope", "estimate", model, "-t", chip], 0.5)
            for chip in ("imxrt700", "imx8mp", "imx95")
        },
    }
    runs = {name: [] for name in cases}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            for name, (command, _) in cases.items():
                runs[name].append(measure(command, folder))
    print("| Command | Seconds | Times Vela | Goal | Peak MB (goal: 300) |\n|---|---|---|---|---|")
    for name, (_, goal) in cases.items():
        ratio = median(ours[0] / vela[0] for ours, vela in zip(runs[name], runs["Vela"], strict=True))
        seconds, peak = median(run[0] for run in runs[name]), max(run[1] for run in runs[name])
        print(f"| {name} | {seconds:.2f} | {ratio:.2f} | {goal or ''} | {peak:.0f} |")


if __name__ == "__main__":
    main()
