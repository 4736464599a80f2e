"""Runs the rules, and ranks what they suggest."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from npuscope.analysis.advice import placement, sizes, sweep
from npuscope.analysis.advice.lab import FREE_SHARE, RETRAINING_SHARE, Lab, Suggestion, Trial
from npuscope.analysis.fit import _judge as judge
from npuscope.estimators.options import Options
from npuscope.estimators.run import estimate_graph
from npuscope.graph.model import Graph
from npuscope.profile import Finding, Notice, Profile
from npuscope.progress import Progress, quiet
from npuscope.results.advice import Advice
from npuscope.targets.schema import Target

# The most rewarding come first, since a large model may spend its trials before the last.
_RULES: dict[str, Callable[[Lab], Iterator[Suggestion]]] = {
    "float layers": placement.float_layers,
    "post-processing": placement.postprocessing,
    "CPU fallbacks": placement.fallbacks,
    "inputs and outputs": placement.edge_conversions,
    "the arena's peak": sizes.arena_peak,
    "weights in flash": sizes.weights_in_flash,
    "channel counts": sizes.channel_counts,
    "memory-bound layers": sizes.memory_bound,
}
_QUICK_FINDINGS = 3
# How many operators may be estimated again, over all trials.
_QUICK_OPERATORS = 2_500
_FULL_OPERATORS = 100_000
_COMPILERS_AT_ONCE = 2
_COMPILING_S = 90


def quick_findings(graph: Graph, target: Target, options: Options, profile: Profile) -> list[Finding]:
    """The top three findings, of those that need no further compile."""
    lab = Lab(graph, target, options, profile, trials=_QUICK_OPERATORS // len(graph.main.operators))
    findings = _ranked(lab, _suggestions(lab, quiet))
    top = findings[:_QUICK_FINDINGS]
    if profile.memory.fits is False and not any(finding.gain_bytes for finding in top):
        top[_QUICK_FINDINGS - 1 :] = [each for each in findings if each.gain_bytes][:1] or top[
            _QUICK_FINDINGS - 1 :
        ]
    return top


def advise_graph(
    graph: Graph, target: Target, options: Options, budget_ms: float | None, progress: Progress = quiet
) -> Advice:
    profile = estimate_graph(graph, target, options, progress)
    lab = Lab(graph, target, options, profile, trials=_FULL_OPERATORS // len(graph.main.operators))
    suggestions = _suggestions(lab, progress)
    image, trials = sweep.image_input(lab), []
    if image and lab.trials_left > 0:
        progress("Trying other input sizes")
        trials = sweep.size_trials(lab, image, budget_ms)
    warnings = list(profile.warnings)
    if lab.trials_left <= 0:
        warnings.append(
            Notice(
                code="advice_incomplete", message="The model is so large that only some changes were tried."
            )
        )
    if lab.can_compile:
        tried = [suggestion.trial for suggestion in suggestions if suggestion.trial]
        resized = [
            each for each in trials if each.profile is not profile and profile.latency.basis == "vendor"
        ]
        compiled = _compiled(lab, tried + resized, progress, warnings)
        suggestions = [replace(each, trial=compiled.get(id(each.trial))) for each in suggestions]
        trials = [compiled.get(id(trial), trial) for trial in trials]
    swept = sweep.describe(lab, image, trials, budget_ms) if image and len(trials) > 1 else None
    if swept:
        suggestions += sweep.smaller_input(lab, swept, trials, budget_ms)
    return Advice(
        model=profile.model,
        target=target.id,
        engine=profile.engine,
        accelerator=profile.accelerator,
        latency=profile.latency,
        memory=profile.memory,
        budget_ms=budget_ms,
        verdict=judge(profile, budget_ms)[0],
        findings=_ranked(lab, suggestions),
        sweep=swept,
        warnings=warnings,
    )


def _suggestions(lab: Lab, progress: Progress) -> list[Suggestion]:
    found: list[Suggestion] = []
    for subject, rule in _RULES.items():
        # Quantising changes every other figure, so it is the only advice until it is done.
        if lab.trials_left > 0 and not any(each.code == "quantise" for each in found):
            progress(f"Looking at {subject}")
            found += [suggestion for suggestion in rule(lab) if _finding(lab, suggestion)]
    return found


def _compiled(
    lab: Lab, trials: Sequence[Trial], progress: Progress, warnings: list[Notice]
) -> dict[int, Trial]:
    """Each trial with the compiler's figures, by its `id`, for as many as there is time for."""
    deadline = time.monotonic() + _COMPILING_S
    results = {}
    pool = ThreadPoolExecutor(_COMPILERS_AT_ONCE)
    try:
        jobs = [
            pool.submit(lambda each: lab.compiled(each) if time.monotonic() < deadline else each, each)
            for each in trials
        ]
        for number, (trial, job) in enumerate(zip(trials, jobs, strict=True), 1):
            progress(f"Estimating changed model {number} of {len(trials)}")
            results[id(trial)] = job.result()
    finally:
        pool.shutdown(cancel_futures=True)
    missed = sum(results[id(trial)] is trial for trial in trials)
    if missed and lab.profile.latency.basis == "vendor":
        message = (
            f"The compiler failed or ran out of time on {missed} of {len(trials)} changed models, "
            "so their figures are modelled."
        )
        warnings.append(Notice(code="advice_modelled", message=message))
    return results


def _finding(lab: Lab, suggestion: Suggestion) -> Finding | None:
    """`None` if the gain is too small to matter."""
    nodes = [lab.node(operator) for operator in dict.fromkeys(suggestion.operators)]
    finding = Finding(
        code=suggestion.code,
        message=suggestion.message,
        nodes=sorted(node.id for node in nodes),
        needs_retraining=suggestion.needs_retraining,
    )
    if (trial := suggestion.trial) is None:
        return finding
    finding.gain_bytes = lab.gain_bytes(trial) or None
    if suggestion.saves_flash:
        finding.gain_bytes = lab.graph.size_bytes - trial.edit.graph.size_bytes
    least_ms = (RETRAINING_SHARE if suggestion.needs_retraining else FREE_SHARE) * lab.total_ms
    is_unknown = suggestion.code == "postprocessing" and any(node.ms is None for node in nodes)
    if suggestion.saves_time and lab.gain_ms(trial) >= least_ms > 0 and not is_unknown:
        finding.gain_ms = lab.gain_ms(trial)
    return finding if finding.gain_ms or finding.gain_bytes or is_unknown else None


def _ranked(lab: Lab, suggestions: Sequence[Suggestion]) -> list[Finding]:
    findings = filter(None, (_finding(lab, suggestion) for suggestion in suggestions))
    return sorted(findings, key=lambda finding: (-(finding.gain_ms or 0), -(finding.gain_bytes or 0)))
