"""Compares two runs: their totals against the noise, and their layers."""

from collections import defaultdict
from collections.abc import Iterator

from npuscope.analysis import noise
from npuscope.analysis.alignment import Match, Piece, align, same_model
from npuscope.analysis.interface import interface_changes
from npuscope.analysis.judge import incomparable
from npuscope.profile import Notice, Profile
from npuscope.results.diff import Change, ComparedRun, Diff, LayerDiff, LayerSide, Verdict
from npuscope.trust import effect_on


def diff_profiles(a: Profile, b: Profile) -> Diff:
    change, interval = noise.relative_change(a, b)
    if incomparable({"A": a, "B": b}):
        interval = None
        if effect_on("time", [*a.warnings, *b.warnings]) != "doubtful":
            change = None
    noise_share = None if interval is None else noise.explained_share(interval)
    verdict, reason = _verdict(a, b, change, noise_share)
    # A layer that one run lacks is only known to be new, or gone, if the other run lists the whole model.
    whole = not same_model(a, b) and a.latency.scope == b.latency.scope
    layers = [_layer(match, whole) for match in align(a, b)] if a.nodes and b.nodes else []
    before_ms, after_ms = a.latency.ms, b.latency.ms
    before_bytes, after_bytes = a.memory.arena_bytes, b.memory.arena_bytes
    return Diff(
        a=ComparedRun.of(a),
        b=ComparedRun.of(b),
        verdict=verdict,
        reason=reason,
        delta_ms=None if change is None or before_ms is None or after_ms is None else after_ms - before_ms,
        delta_share=change,
        noise_ms=None if noise_share is None or before_ms is None else noise_share * before_ms,
        noise_share=noise_share,
        delta_arena_bytes=None if before_bytes is None or after_bytes is None else after_bytes - before_bytes,
        interface_changes=interface_changes(a, b),
        layers=layers,
        warnings=list(_warnings(a, b, layers)),
    )


def _verdict(a: Profile, b: Profile, change: float | None, noise_share: float | None) -> tuple[Verdict, str]:
    if a.latency.scope != b.latency.scope:
        partial = "A" if a.latency.scope == "npu_only" else "B"
        return "unknown", f"The totals cannot be compared, as {partial} covers the NPU only."
    if cause := incomparable({"A": a, "B": b}):
        return "unknown", cause
    if change is None:
        missing = " and ".join(label for label, run in (("A", a), ("B", b)) if not run.latency.ms)
        return "unknown", f"The totals cannot be compared, as the time of {missing} is unknown."
    subject = "B's NPU part" if b.latency.scope == "npu_only" else "B"
    if abs(change) < noise.ROUNDING:
        figure = f"{subject} takes the same time as A"
    elif change >= 1:
        figure = f"{subject} takes {1 + change:,.1f} times as long as A"
    else:
        amount = f"{abs(change):.1%}" if abs(change) >= 0.0005 else "under 0.1%"
        figure = f"{subject} takes {amount} {'more' if change > 0 else 'less'} time than A"
    real: Verdict = "slower" if change > 0 else "faster"
    if noise_share is None:
        return "unknown", f"{figure}, but an estimate with no range cannot show whether that is real."
    if noise.is_exact(a, b):
        if abs(change) < noise.ROUNDING:
            return "same", f"{figure}."
        return real, f"{figure}. Both are estimates, made the same way, so none of this is noise."
    cause = noise.uncertainty_name(a, b).capitalize()
    explained = f"a factor of {1 + noise_share:,.2f}" if change >= 1 else f"{noise_share:.1%}"
    if abs(change) <= noise_share:
        return "within_noise", f"{figure}. {cause} alone could explain {explained}."
    return real, f"{figure}. {cause} could explain only {explained}."


def _side(pieces: list[Piece]) -> LayerSide | None:
    if not pieces:
        return None
    nodes = [piece.node for piece in pieces]
    times = [node.ms for node in nodes if node.ms is not None]
    cycles = [node.cycles for node in nodes if node.cycles is not None]
    reasons = dict.fromkeys(node.fallback_reason for node in nodes if node.fallback_reason)
    return LayerSide(
        nodes=[node.id for node in nodes],
        name=max(nodes, key=lambda node: node.ms or node.cycles or 0).name,
        ops=list(dict.fromkeys(node.op for node in nodes)),
        units=list(dict.fromkeys(node.unit for node in nodes)),
        ms=sum(times) if len(times) == len(nodes) else None,
        cycles=sum(cycles) if len(cycles) == len(nodes) else None,
        output_shapes=nodes[-1].output_shapes,
        fallback_reason=" ".join(reasons) or None,
    )


def _layer(match: Match, whole: bool) -> LayerDiff:
    a, b = _side(match.a), _side(match.b)
    change: Change = "matched"
    if a and b:
        before, after = ([p.node.unit == "cpu" for p in side] for side in (match.a, match.b))
        if (any(after), all(after)) > (any(before), all(before)):
            change = "moved_to_cpu"
        elif (any(after), all(after)) < (any(before), all(before)):
            change = "moved_from_cpu"
    elif whole and not (match.a + match.b)[0].rest:
        change = "added" if b else "removed"
    else:
        return LayerDiff(change="unmatched", a=a, b=b, delta_ms=None, delta_cycles=None)
    (a_ms, a_cycles), (b_ms, b_cycles) = ((side.ms, side.cycles) if side else (0, 0) for side in (a, b))
    return LayerDiff(
        change=change,
        a=a,
        b=b,
        delta_ms=None if a_ms is None or b_ms is None else b_ms - a_ms,
        delta_cycles=None if a_cycles is None or b_cycles is None else b_cycles - a_cycles,
    )


def _own_warnings(a: Profile, b: Profile) -> Iterator[Notice]:
    """What qualifies either run qualifies the comparison."""
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for label, run in (("A", a), ("B", b)):
        for warning in run.warnings:
            # The diff has its own word on a run with no layers.
            if run.nodes or warning.effect != "note" or warning.affects != ["layers"] or run.fell_back:
                labels[warning.code, warning.message][label] = None
    for (code, message), runs in labels.items():
        yield Notice(code=code, message=f"{' and '.join(runs)}: {message}")


def _warnings(a: Profile, b: Profile, layers: list[LayerDiff]) -> Iterator[Notice]:
    yield from _own_warnings(a, b)
    paired = sum(bool(layer.a and layer.b) for layer in layers)
    if bare := [label for label, run in (("A", a), ("B", b)) if not run.nodes]:
        message = f"{' and '.join(bare)} {'has' if len(bare) == 1 else 'have'} no layers to line up."
        yield Notice(code="no_layers", message=message)
    elif 3 * paired < min(len(layers), len(a.nodes), len(b.nodes)):
        message = "Few layers line up. The models may be unrelated, or split up differently by their tools."
        yield Notice(code="few_layers_match", message=message)
