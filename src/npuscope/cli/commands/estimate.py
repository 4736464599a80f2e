import typer

from npuscope.cli import options
from npuscope.cli.console import emit_profile, progress
from npuscope.cli.typed import Typed


def estimate(
    ctx: typer.Context,
    model: options.Model,
    target: options.Target,
    engine: options.Engine = None,
    threads: options.Threads = 1,
    reserve: options.Reserve = None,
    clock: options.Clock = None,
    sram: options.Sram = None,
    weights: options.Weights = "auto",
    arena: options.Arena = "auto",
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    converted: options.Converted = None,
    no_vendor_tools: options.NoVendorTools = False,
    compiler_flags: options.CompilerFlags = None,
    name: options.Name = None,
    no_save: options.NoSave = False,
    hub: options.Hub = False,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Estimate latency, layers and memory on one chip, with no board."""
    if hub:
        from npuscope.client.runs import estimate_on_hub as estimate_model
    else:
        from npuscope.api.estimating import estimate as estimate_model  # type: ignore[assignment]

    with progress() as step:
        profile = estimate_model(
            model, target, name=name, save=not no_save, progress=step, **options.set_up(ctx)
        )
    emit_profile(profile, Typed(ctx, model, everything=everything), as_json=as_json)
