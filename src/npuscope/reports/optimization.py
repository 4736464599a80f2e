"""What `optimize` would do, or did, in words, so that the terminal and the web pages say the same thing."""

from pathlib import PurePath

from npuscope.profile import Profile
from npuscope.reports.tables import Table, of_rows
from npuscope.reports.text import command_line
from npuscope.reports.wording import engine_text, share_text, short_name, size_text, total_text
from npuscope.results.fit import BEST_FIRST, Change, ChipFit, Fit, Outlook
from npuscope.results.optimization import Agreement, LayerLoss, Optimization
from npuscope.units import UNKNOWN, count_text, format_bytes, list_text

_METRICS = {"top1": "Top-1", "top5": "Top-5", "map": "mAP", "map50": "mAP at 0.5"}
_OUTPUTS_SHOWN = 3


def outlook_text(outlook: Outlook, budget_ms: float | None = None) -> str:
    """The figures after the changes, or why there are none."""
    if outlook.runnable is False:
        return outlook.reason
    engine, arena = engine_text(outlook.engine, outlook.accelerator), outlook.memory.arena_bytes
    time = total_text(outlook, budget_ms=budget_ms)
    return f"{time} on the {engine}, with an arena of {size_text(arena, outlook.warnings)}."


def best_outlook(fit: Fit) -> tuple[ChipFit, Outlook] | None:
    """The chip on which the changes that need no retraining would tell most."""
    ahead = [(row, row.optimized) for row in fit.targets if row.optimized]
    if fit.smallest_optimized:
        ahead = [(row, outlook) for row, outlook in ahead if row.target == fit.smallest_optimized]
    else:
        ahead = [(row, outlook) for row, outlook in ahead if outlook.verdict != row.verdict]
    return min(ahead, key=lambda pair: BEST_FIRST.index(pair[1].verdict), default=None)


def next_step(fit: Fit, model: str | None = None, *flags: str) -> tuple[str, str] | None:
    """What the changes that need no retraining would bring, and the command that makes them."""
    if not (best := best_outlook(fit)):
        return None
    row, outlook = best
    chip = f"{row.target} ({row.name})"
    time = f"{total_text(outlook, with_range=False, budget_ms=fit.budget_ms)} on its {outlook.engine.upper()}"
    if row.verdict == "pass":
        sentence = f"With no retraining, the model would take {time}."
    elif outlook.verdict == "pass":
        sentence = f"Smallest chip that passes after changes that need no retraining: {chip}, with {time}."
    else:
        sentence = (
            f"After changes that need no retraining, the verdict on {chip} is {outlook.verdict}: {time}."
        )
    return sentence, optimize_command(model or fit.model.name, row.target, outlook, fit.budget_ms, *flags)


def model_stem(model: str | None) -> str:
    """What the name of a file that is made from the model starts with."""
    return PurePath((model or "MODEL").removeprefix("sample:")).stem.lstrip("-")


def optimize_command(
    model: str | None, target: str, outlook: Outlook, budget_ms: float | None, *flags: str
) -> str:
    """The command that makes the changes. `model` is as the user typed it."""
    model = model or "MODEL"
    output = f"{model_stem(model)}_{target}.tflite"
    words = ["optimize", model, "--target", target, "-o", output, *outlook.flags, *flags]
    if outlook.needs_data:
        words += ["--data", "SAMPLES"]
    if budget_ms is not None:
        words += ["--budget", f"{budget_ms:g}ms"]
    return command_line(*words)


def optimize_purpose(outlook: Outlook) -> str:
    samples = " (SAMPLES: a folder of images, or a .npy file)" if outlook.needs_data else ""
    return f"Optimise it, with no retraining{samples}:"


def comparison_table(result: Optimization) -> Table:
    """The model before and after."""

    def column(profile: Profile) -> tuple[str, ...]:
        return (
            profile.engine.upper() if profile.engine else UNKNOWN,
            total_text(profile, budget_ms=result.budget_ms),
            size_text(profile.memory.arena_bytes, profile.warnings),
            format_bytes(profile.model.size_bytes),
            f"{len(profile.fallbacks):,}",
        )

    labels = ("Engine", "Time", "Arena", "File", "Fallbacks")
    rows: list[tuple[str, ...]] = list(zip(labels, column(result.before), column(result.after), strict=True))
    if accuracy := result.accuracy:
        rows += [
            (_METRICS[name], share_text(before), share_text(accuracy.after[name]))
            for name, before in accuracy.before.items()
            if name in _METRICS
        ]
    return of_rows(f"On {result.target}", (result.target, "Before", "After"), rows)


def change_text(change: Change) -> str:
    return change.message + (" Exact." if change.exact else "")


def proof_lines(agreement: Agreement) -> list[str]:
    if not agreement.samples:
        return []
    samples = count_text(agreement.samples, "made-up input" if agreement.seeded else "sample")
    if agreement.calibration_samples:
        samples += f" that calibration (on {agreement.calibration_samples:,}) did not use"
    if agreement.identical:
        return [f"The outputs are the original's, bit for bit, on {samples}."]
    lines = [f"Compared with the original on {samples}."]
    if agreement.top1 is not None:
        lines.append(f"Top-1 agreement: {share_text(agreement.top1)}.")
    if agreement.detections is not None:
        lines.append(f"Detections that agree: {share_text(agreement.detections)}.")
    outputs = [output for output in agreement.outputs if output.error is not None]
    for output in sorted(outputs, key=lambda output: -(output.error or 0))[:_OUTPUTS_SHOWN]:
        error = f"{share_text(output.error)} of its spread, and {output.max_error:.3g} at most"
        lines.append(f"Error of {short_name(output.name)}: {error}.")
    if outputs[_OUTPUTS_SHOWN:]:
        lines.append(f"The other {count_text(len(outputs) - _OUTPUTS_SHOWN, 'output')} are closer.")
    return lines


def loss_text(loss: LayerLoss) -> str:
    return (
        f"Node {loss.node}, {loss.op} {short_name(loss.name)}, adds {share_text(loss.added_error)} of error."
    )


def files_text(result: Optimization) -> str:
    if not result.files:
        hint = ", and --keep-float does not quantise" if result.agreement.calibration_samples else ""
        return f"Nothing was written. --force writes it anyway{hint}."
    model, *others = result.files
    if result.failure:
        return f"Wrote {list_text(result.files)}, as forced."
    if not result.changes:
        return f"No change without retraining helps. Wrote {model}, as it is."
    return f"Wrote {model}." + (f" What was cut from it is in {' and '.join(others)}." if others else "")
