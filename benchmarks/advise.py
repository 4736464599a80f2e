"""Times `npuscope advise` on MobileNet v2 for every chip, each from an empty cache.

The goal is 10 s, or 30 s on the i.MX 93, where Vela compiles every changed model.

    python benchmarks/advise.py [MODEL]
"""

import json
import sys
import tempfile
from pathlib import Path

from timing import run_command

from npuscope.targets.catalog import all_targets

REAL_MODEL = Path(__file__).resolve().parents[2] / "shared/models/tf2_mobilenet_v2_1.0_224_ptq.tflite"


def main() -> None:
    model = sys.argv[1] if sys.argv[1:] else REAL_MODEL if REAL_MODEL.exists() else "sample:mobilenet_v2"
    print(f"advise {Path(model).name} --budget 10ms")
    print(f"{'target':12}{'wall s':>8}{'goal s':>8}{'CPU s':>8}{'peak MB':>9}{'findings':>10}{'sizes':>7}")
    missed = False
    for target in all_targets():
        with tempfile.TemporaryDirectory() as folder:
            used = run_command(
                Path(folder), "advise", model, "--target", target.id, "--budget", "10ms", "--json"
            )
            if used.code:
                sys.exit(used.errors)
            advice = json.loads(used.output.read_bytes())
        goal_s, sizes = 30 if target.id == "imx93" else 10, len((advice["sweep"] or {}).get("points", ()))
        print(
            f"{target.id:12}{used.wall_s:8.1f}{goal_s:8}{used.cpu_s:8.1f}{used.peak_mb:9.0f}"
            f"{len(advice['findings']):10}{sizes:7}",
            flush=True,
        )
        missed |= used.wall_s > goal_s
    sys.exit("The goal is missed." if missed else 0)


if __name__ == "__main__":
    main()
