"""Refits the targets' coefficients, and scores the estimates by leaving out one model family at a time.

python benchmarks/accuracy.py [--write] [--rows]

It needs the models that benchmarks/fetch_models.py gets.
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
from npuscope.estimators.fitting import Prior, solve
from npuscope.estimators.uncertainty import Share, half_width
from npuscope.targets.catalog import BUILT_IN_FOLDER, built_in_targets, get_target, read_target

# How far a whole engine may be from its priors, as when its compiler is better than assumed.
ENGINE_SPREAD = 1.2
# Independent sources differ by up to 20% on one model, so no range is narrower than this factor either way.
NARROWEST = 1.15
# Each engine counts one further model that missed by this factor, which widens a range that rests on few.
UNSEEN = 1.5
MODELS_FOR_A_QUANTILE = 10
T3_80 = 1.638
# An engine with no measurements has its sibling's range, times this.
DERIVED = 1.3
# The data constrain a coefficient if they move it by this many of its prior's deviations, or narrow it this far.
MOVED, NARROWED = 0.5, 0.85
DOCUMENT = Path(__file__).parents[1] / "docs" / "accuracy.md"


@dataclass
class Score:
    row: Row
    ms: float
    shares: list[Share]
    factor: float = 1.0

    @property
    def error(self):
        return self.ms / self.row.observation.ms - 1

    def width(self, factor):
        return half_width(factor, self.shares) + math.log(self.row.widening)

    def held(self, factor):
        ends = [-self.width(factor), self.width(factor), math.log(self.row.other_runtime)]
        ends += [math.log(each * side) for each in self.row.other_releases for side in (1 / factor, factor)]
        return min(ends) <= -math.log1p(self.error) <= max(ends)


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
    for name in dict.fromkeys(row.cpu_owner for row in rows):
        own_priors = {
            key: prior for key, prior in priors().items() if owner(get_target(key[0]), "cpu") == name
        }
        yield [row for row in rows if row.cpu_owner == name], own_priors


def fit(rows):
    """Each coefficient's value, doubt and origin. One that the data leave alone keeps its prior."""
    fitted = {}
    for own_rows, own_priors in separate_fits(rows):
        observations = [row.observation for row in own_rows]
        free = solve(observations, own_priors)
        for key, prior in own_priors.items():
            value, doubt, spread = free.values[key], free.doubts[key], math.log(prior.spread)
            if abs(math.log(value / prior.value)) > MOVED * spread or math.log(doubt) < NARROWED * spread:
                fitted[key] = value, doubt, "fitted"
            else:
                fitted[key] = prior.value, prior.spread, "assumed"
    return fitted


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
    factors = [NARROWEST * 1.01**step for step in range(200)]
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


def with_factors(scores):
    """Gives each score the range factor of its engine, from the errors of the other families alone."""
    for own in grouped(scores, lambda row: (row.target, row.engine)).values():
        for family, members in grouped(own, lambda row: row.family).items():
            factor = range_factor([score for score in own if score.row.family != family])
            for score in members:
                score.factor = factor
    return scores


def own_factor(score):
    return score.factor


def table(scores):
    chips = {target.id: target for target in built_in_targets()}
    scores = [score for score in scores if score.row.target in chips]
    engines = grouped(scores, lambda row: (chips[row.target].rank, row.target, row.engine))
    lines = [
        "| Chip | Engine | Models | Median error | Worst model | In range | Typical range |",
        "|---|---|---|---|---|---|---|",
    ]
    for (_, target, engine), own in sorted(engines.items()):
        errors = model_errors(own, lambda score: score.error)
        factor = median(math.exp(score.width(score.factor)) for score in own)
        lines.append(
            f"| {chips[target].name} | {engine.upper()} | {len(errors)} | {median(errors):.0%} | {max(errors):.0%} "
            f"| {coverage(own, own_factor):.0%} | {factor:.2f}x |"
        )
    raw = model_errors(
        [each for each in scores if each.row.vela_ms],
        lambda each: each.row.vela_ms / each.row.observation.ms - 1,
    )
    summary = (
        f"The ranges hold {coverage(scores, own_factor):.0%} of the {len(scores)} measurements. "
        f"On the i.MX 93 NPU, the median error of Vela's own total is {median(raw):.0%}."
    )
    return "\n".join([*lines, "", summary])


def list_rows(scores):
    for score in sorted(scores, key=lambda score: (score.row.target, score.row.engine, score.row.model)):
        row = score.row
        print(
            f"{row.target:11}{row.engine} {row.threads} {row.model:48}{'exact' if row.exact else '':6}"
            f"{row.observation.ms:9.3f} {score.ms:9.3f} {score.error:+5.0%} "
            f"{'' if score.held(score.factor) else 'outside'}"
        )


def evidence(target, unit, scores):
    """The range factor and the number of families. With few, the range is no narrower than the sibling's."""
    own = [score for score in scores if (score.row.target, score.row.engine) == (target.id, unit)]
    sibling = target.based_on or target.engines[unit].like
    inherited = evidence(get_target(sibling), unit, scores)[0] if sibling else NARROWEST
    if not own:
        return inherited * DERIVED, 0
    return max(inherited, range_factor(own)), len({score.row.family for score in own})


def write(fitted, scores):
    for path in BUILT_IN_FOLDER.glob("*.toml"):
        target, lines, unit = read_target(path), [], None
        for line in path.read_text(encoding="utf-8").splitlines():
            if header := re.match(r"\[(\w+)", line):
                unit = header[1]
            name = line.partition(" = ")[0]
            if found := fitted.get((target.id, unit, name)):
                value, doubt, origin = found
                figures = f'value = {float(f"{value:.4g}")}, doubt = {doubt:.2f}, origin = "{origin}", prior'
                line = re.sub(r"value = .*, prior", figures, line)
            elif name == "evidence":
                factor, families = evidence(target, unit, scores)
                origin = "fitted" if families else "assumed, from its sibling's"
                line = f"evidence = {{ range_factor = {factor:.2f}, models = {families} }}  # {origin}"
            lines.append(line)
        path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")
    text = re.sub(
        r"(?s)(<!-- benchmarks/accuracy.py -->\n).*(\n<!-- end -->)",
        lambda found: found[1] + table(scores) + found[2],
        DOCUMENT.read_text(encoding="utf-8"),
    )
    DOCUMENT.write_text(text, encoding="utf-8", newline="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", action="store_true", help="rewrite the target files and docs/accuracy.md")
    parser.add_argument("--rows", action="store_true", help="list every left-out row")
    arguments = parser.parse_args()
    rows = load()
    scores = with_factors(list(left_out_scores(rows)))
    print(table(scores))
    if arguments.rows:
        list_rows(scores)
    if arguments.write:
        write(fit(rows), scores)


if __name__ == "__main__":
    main()
