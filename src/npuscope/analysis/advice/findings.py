"""Runs the rules, and ranks what they suggest."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from npuscope.analysis.advice import edges, placement, sizes, sweep
from npuscope.analysis.advice.confirming import Confirmer
from npuscope.analysis.advice.lab import FREE_SHARE, RETRAINING_SHARE, Lab, Suggestion
from npuscope.analysis.advice.phrases import fallback_cost_text
from npuscope.analysis.advice.plan import outlook, plan_changes
from npuscope.analysis.advice.refusals import blocking_findings
from npuscope.analysis.judge import judge
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.model import Graph, Operator
from npuscope.graph.shapes import ShapeError
from npuscope.profile import Finding, Notice, Profile
from npuscope.progress import Progress, quiet
from npuscope.results.advice import Advice, Sweep
from npuscope.targets.schema import Target

_Rule = Callable[[Lab], Iterator[Suggestion]]

# The most rewarding come first, since a large model may spend its trials before the last.
_RULES: tuple[_Rule, ...] = (
    edges.postprocessing,
    placement.mended_fallbacks,
    placement.unsigned_layers,
    edges.conversions,
    sizes.arena_peak,
    sizes.weights_in_flash,
    sizes.channel_counts,
    sizes.memory_bound,
)
_QUICK_FINDINGS = 3
# How many operators may be estimated again, over all trials.
_QUICK_OPERATORS = 2_500
_FULL_OPERATORS = 100_000


def quick_findings(
    graph: Graph, target: Target, options: Options, profile: Profile, *, is_converted: bool = False
) -> list[Finding]:
    """What stops the model from running, and the top findings of those that need no further compile."""
    options = replace(options, converters="assumed")  # no trial's range is read here
    lab = Lab(
        graph, target, options, profile, trials=_trials(graph, _QUICK_OPERATORS), is_converted=is_converted
    )
    findings = _ranked(lab, _suggestions(lab, list))
    top = findings[:_QUICK_FINDINGS]
    freeing = [finding for finding in findings if finding.gain_bytes]
    if profile.memory.fits is False and freeing and freeing[0] not in top:
        top[-1] = freeing[0]
    return blocking_findings(lab) + top


def advise_graph(
    graph: Graph, target: Target, options: Options, budget_ms: float | None, progress: Progress = quiet
) -> Advice:
    profile = estimate_graph(graph, target, options, progress)
    lab = _lab(graph, target, options, profile)
    confirmer = Confirmer(lab, progress)
    progress("Trying changes to the model")
    suggestions = _suggestions(lab, confirmer.suggestions)
    if any(each.code == "quantise" for each in suggestions):
        # Nobody ships the float model, so its size is chosen for the int8 one.
        ahead = plan_changes(graph, target, options, profile)
        swept, resizing = _sweep(
            _lab(ahead.parts.model, target, options, ahead.profile), None, budget_ms, progress
        )
        later = [
            each.model_copy(update={"message": f"Once it is in int8: {each.message}"}) for each in resizing
        ]
        findings = _ranked(lab, suggestions) + later
        swept = swept and swept.model_copy(update={"is_quantised": True})
    else:
        swept, resizing = _sweep(lab, confirmer, budget_ms, progress)
        findings = _by_gain(_ranked(lab, suggestions) + resizing)
    warnings = [*profile.warnings, *confirmer.warnings()]
    if lab.trials_left <= 0:
        message = "The model is so large that only some changes were tried."
        warnings.append(Notice(code="advice_incomplete", message=message))
    verdict, reason, _ = judge(profile, budget_ms)
    if budget_ms is not None and verdict == "pass":
        reason = f"It meets the budget and fits, so it needs no change. {reason}"
        findings = [each for each in findings if not each.needs_retraining]
    trimmable = edges.together(lab, (each.operators for each in suggestions if each.code in edges.CODES))
    return Advice(
        model=profile.model,
        target=target.id,
        engine=profile.engine,
        accelerator=profile.accelerator,
        latency=profile.latency,
        memory=profile.memory,
        budget_ms=budget_ms,
        verdict=verdict,
        reason=reason,
        optimized=outlook(graph, target, options, profile, budget_ms),
        findings=blocking_findings(lab) + findings,
        trimmable=[operator.index for operator in trimmable],
        sweep=swept,
        warnings=warnings,
    )


def retraining_findings(
    graph: Graph, target: Target, options: Options, profile: Profile, budget_ms: float | None
) -> list[Finding]:
    """The changes that need retraining, with those that would be enough by themselves first."""
    lab = _lab(graph, target, options, profile)
    suggestions = [each for each in _suggestions(lab, list) if each.needs_retraining]
    # The gain of leaving operators out is only a bound.
    enough = [
        replace(each, message=f"{each.message} That is enough.")
        for each in suggestions
        if each.trial
        and list(each.saves) != ["time"]
        and judge(each.trial.profile, budget_ms).verdict == "pass"
    ]
    others = [each for each in suggestions if all(each.trial is not one.trial for one in enough)]
    return _sweep(lab, None, budget_ms, quiet)[1] + _ranked(lab, enough) + _ranked(lab, others)


def _lab(graph: Graph, target: Target, options: Options, profile: Profile) -> Lab:
    return Lab(graph, target, options, profile, trials=_trials(graph, _FULL_OPERATORS))


def _sweep(
    lab: Lab, confirmer: Confirmer | None, budget_ms: float | None, progress: Progress
) -> tuple[Sweep | None, list[Finding]]:
    if lab.foreign or not (image := sweep.image_input(lab)):
        return None, []
    progress("Trying other input sizes")
    trials = sweep.size_trials(lab, image, budget_ms)
    if confirmer and lab.profile.latency.basis == "vendor":
        trials = confirmer.trials(trials)
    if len(trials) <= 1:
        return None, []
    swept = sweep.describe(lab, image, trials, budget_ms)
    return swept, _ranked(lab, list(sweep.smaller_input(lab, swept, trials, budget_ms)))


def _trials(graph: Graph, operators: int) -> int:
    return max(_QUICK_FINDINGS, operators // len(graph.main.operators))


def _suggestions(lab: Lab, confirm: Callable[[Sequence[Suggestion]], list[Suggestion]]) -> list[Suggestion]:
    def confirmed(suggestions: Iterable[Suggestion]) -> list[Suggestion]:
        return _worthwhile(lab, confirm(_worthwhile(lab, suggestions)))

    # Quantising changes every other figure, so it is the only advice until it is done.
    if quantising := confirmed(_applied(placement.float_layers, lab)):
        return quantising
    found = confirmed(each for rule in _RULES if lab.trials_left > 0 for each in _applied(rule, lab))
    explained = {operator for suggestion in found for operator in suggestion.fallbacks}
    explained.update(lab.foreign)
    return found + confirm(list(placement.other_fallbacks(lab, explained)))


def _applied(rule: _Rule, lab: Lab) -> Iterator[Suggestion]:
    with contextlib.suppress(ShapeError):  # the edit would need more weights than it is sane to make
        yield from rule(lab)


def _worthwhile(lab: Lab, suggestions: Iterable[Suggestion]) -> list[Suggestion]:
    """Those that gain enough to matter, and those that are the best change for some fallback."""
    kept: list[Suggestion] = []
    explained: set[Operator] = set()
    for suggestion in sorted(suggestions, key=lambda each: -(_gain_ms(lab, each) or 0)):
        is_news = _gain_ms(lab, suggestion) and not explained.issuperset(suggestion.fallbacks)
        if is_news or _is_notable(lab, suggestion):
            kept.append(suggestion)
            explained.update(suggestion.fallbacks)
    return kept


def _is_unknown(lab: Lab, suggestion: Suggestion) -> bool:
    """Whether it removes operators whose time is not known, so that its gain is not."""
    return suggestion.code == "postprocessing" and bool(lab.untimed(suggestion.operators))


def _is_notable(lab: Lab, suggestion: Suggestion) -> bool:
    if suggestion.trial is None or _is_unknown(lab, suggestion):
        return True
    freed_bytes = _gain_bytes(lab, suggestion)
    if freed_bytes and (not suggestion.needs_retraining or lab.is_worth_retraining(freed_bytes)):
        return True
    share = RETRAINING_SHARE if suggestion.needs_retraining else FREE_SHARE
    return (_gain_ms(lab, suggestion) or 0) >= share * lab.total_ms > 0


def _gain_ms(lab: Lab, suggestion: Suggestion) -> float | None:
    if suggestion.trial is None or "time" not in suggestion.saves or _is_unknown(lab, suggestion):
        return None
    return max(lab.gain_ms(suggestion.trial), 0) or None


def _gain_bytes(lab: Lab, suggestion: Suggestion) -> int | None:
    if suggestion.trial is None:
        return None
    if "flash" in suggestion.saves:
        return lab.graph.size_bytes - suggestion.trial.edit.graph.size_bytes
    return (lab.gain_bytes(suggestion.trial) or None) if "arena" in suggestion.saves else None


def _ranked(lab: Lab, suggestions: Sequence[Suggestion]) -> list[Finding]:
    findings = [
        Finding(
            code=each.code,
            message=f"{each.message} {fallback_cost_text(lab, each.fallbacks, each.trial)}".rstrip(),
            nodes=sorted({lab.node(operator).id for operator in each.operators}),
            gain_ms=_gain_ms(lab, each),
            gain_bytes=_gain_bytes(lab, each),
            needs_retraining=each.needs_retraining,
        )
        for each in suggestions
    ]
    return _by_gain(findings)


def _by_gain(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (-(finding.gain_ms or 0), -(finding.gain_bytes or 0)))
