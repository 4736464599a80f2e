"""Refits the targets' coefficients, and scores the estimates by leaving out one model family at a time.

python benchmarks/accuracy.py [--write] [--rows] [CALIBRATION_FOLDER]
"""

import argparse
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from calibration_set import Row, load, owner

from npuscope.estimators.cost import is_multiplier
from npuscope.estimators.fitting import Prior, Solution, solve
from npuscope.estimators.uncertainty import Share, half_width
from npuscope.targets.catalog import BUILT_IN_FOLDER, built_in_targets, get_target

# How far a whole engine may be from its priors, as when its compiler is better than assumed.
ENGINE_SPREAD = 1.2
# Independent sources differ by up to 20% on one model, so no range is narrower than this factor.
NARROWEST = 1.25
# Each engine counts one further model that missed by this factor, which widens a range that rests on few.
UNSEEN = 1.5
MODELS_FOR_A_QUANTILE = 10
T3_80 = 1.638


@dataclass
class Score:
    row: Row
    ms: float
    shares: list[Share]

    @property
    def error(self):
        return self.ms / self.row.observation.ms - 1

    def width(self, factor):
        return half_width(factor, self.shares)

    def held(self, factor):
        return abs(math.log1p(self.error)) <= self.width(factor)


def priors():
    return {
        (target.id, unit, name): Prior(
            each.prior, each.spread, () if is_multiplier(name) else (((target.id, unit), ENGINE_SPREAD),)
        )
        for target in built_in_targets()
        for unit, engine in target.engines.items()
        if not target.based_on and owner(target, unit) == target.id
        for name, each in engine.coefficients.items()
    }


def separate_fits(rows):
    """The rows and priors of each group of chips that share a CPU, and so must be fitted together."""

    def group(target_id):
        return owner(get_target(target_id), "cpu")

    for name in dict.fromkeys(group(row.target) for row in rows):
        own_priors = {key: prior for key, prior in priors().items() if group(key[0]) == name}
        yield [row for row in rows if group(row.target) == name], own_priors


def left_out_scores(every_row):
    for rows, own_priors in separate_fits(every_row):
        for family in dict.fromkeys(row.family for row in rows):
            solution = solve([row.observation for row in rows if row.family != family], own_priors)
            for row in rows:
                if row.family == family and not row.is_layer:
                    ms, shares = solution.predict(row.observation)
                    doubted = [Share(*key[1:], share, solution.doubts[key]) for key, share in shares.items()]
                    yield Score(row, ms, doubted)


def grouped(scores, key):
    groups = defaultdict(list)
    for score in scores:
        groups[key(score.row)].append(score)
    return groups


def coverage(scores, factor_of):
    """The share of measurements inside their range, with each model counted once."""
    models = grouped(scores, lambda row: (row.target, row.engine, row.model)).values()
    return sum(sum(each.held(factor_of(each)) for each in model) / len(model) for model in models) / len(
        models
    )


def range_factor(scores):
    """The factor whose ranges would hold 80% of errors like these.

    A few models give no usable quantile, so for them this fits the scale of Student's t with three degrees of freedom.
    """
    models = grouped(scores, lambda row: row.model).values()
    factors = [NARROWEST * 1.01**step for step in range(130)]
    if len(models) >= MODELS_FOR_A_QUANTILE:
        return next(factor for factor in factors if coverage(scores, lambda _, each=factor: each) >= 0.8)

    def surprise(error, width):
        return math.log(width) + 2 * math.log1p((T3_80 * error / width) ** 2 / 3)

    def total(factor):
        seen = (
            surprise(math.log1p(each.error), each.width(factor)) / len(own) for own in models for each in own
        )
        return sum(seen) + surprise(math.log(UNSEEN), math.log(factor))

    return min(factors, key=total)


def model_errors(scores, error):
    return [
        median(abs(error(each)) for each in model)
        for model in grouped(scores, lambda row: row.model).values()
    ]


def report(scores, show_rows):
    engines = grouped(scores, lambda row: (row.target, row.engine))
    # A family's range must not know of that family's own errors either.
    factors = {
        (*engine, family): range_factor([score for score in own if score.row.family != family])
        for engine, own in engines.items()
        for family in {score.row.family for score in own}
    }

    def factor_of(score):
        return factors[score.row.target, score.row.engine, score.row.family]

    print(
        "| Target | Engine | Models | Median error | Worst model | Worst exact row | In range | High / low |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for (target, engine), own in sorted(engines.items()):
        errors = model_errors(own, lambda score: score.error)
        exact = [math.exp(abs(math.log1p(score.error))) for score in own if score.row.exact]
        spread = median(math.exp(2 * score.width(factor_of(score))) for score in own)
        print(
            f"| {target} | {engine} | {len(errors)} | {median(errors):.0%} | {max(errors):.0%} "
            f"| {f'{max(exact):.2f}x' if exact else 'none'} | {coverage(own, factor_of):.0%} | {spread:.2f} |"
        )
    print(f"\nThe ranges hold {coverage(scores, factor_of):.0%} of all left-out measurements.")
    ethos_u = engines["imx93", "npu"]
    for name, own in (("all", ethos_u), ("exact", [score for score in ethos_u if score.row.exact])):
        ours = model_errors(own, lambda score: score.error)
        raw = model_errors(own, lambda score: score.row.vela_ms / score.row.observation.ms - 1)
        print(
            f"i.MX 93 NPU, {name} rows: median error {median(ours):.0%}, worst {max(ours):.0%}; "
            f"raw Vela {median(raw):.0%}, worst {max(raw):.0%}."
        )
    for score in sorted(scores, key=lambda score: (score.row.target, score.row.engine)) if show_rows else ():
        row = score.row
        print(
            f"{row.target:10}{row.engine} {row.threads} {row.model:44}{'exact' if row.exact else '':6}"
            f"{row.observation.ms:9.3f} {score.ms:9.3f} {score.error:+5.0%} "
            f"{'' if score.held(factor_of(score)) else 'outside'}"
        )


def write(rows, scores):
    solution = Solution({}, {})
    for own_rows, own_priors in separate_fits(rows):
        part = solve([row.observation for row in own_rows], own_priors)
        solution.values.update(part.values)
        solution.doubts.update(part.doubts)
    engines = grouped(scores, lambda row: (row.target, row.engine))
    for path in BUILT_IN_FOLDER.glob("*.toml"):
        lines, unit = [], None
        for line in path.read_text(encoding="utf-8").splitlines():
            if header := re.match(r"\[(\w+)", line):
                unit = header[1]
            key = (path.stem, unit, line.partition(" = ")[0])
            if key in solution.values:
                fitted = f"value = {float(f'{solution.values[key]:.4g}')}, doubt = {solution.doubts[key]:.2f}"
                line = re.sub(r"value = [^,]+, doubt = [^,]+", fitted, line)
            elif key[2] == "evidence" and (own := engines.get(key[:2])):
                families = len({score.row.family for score in own})
                line = (
                    f"evidence = {{ range_factor = {range_factor(own):.2f}, models = {families} }}  # fitted"
                )
            lines.append(line)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared" / "calibration"
    parser.add_argument("folder", nargs="?", type=Path, default=default)
    parser.add_argument("--write", action="store_true", help="rewrite the target files")
    parser.add_argument("--rows", action="store_true", help="list every left-out row")
    arguments = parser.parse_args()
    if not (arguments.folder / "measurements.csv").exists():
        parser.error(f"{arguments.folder} holds no measurements.csv")
    rows = load(arguments.folder)
    scores = list(left_out_scores(rows))
    report(scores, arguments.rows)
    if arguments.write:
        write(rows, scores)


if __name__ == "__main__":
    main()
