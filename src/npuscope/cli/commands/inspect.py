import typer

from npuscope.cli import options
from npuscope.cli.console import emit_answer, progress
from npuscope.cli.typed import Typed


def inspect(
    ctx: typer.Context,
    model: options.Model,
    input_shapes: options.InputShapes = None,
    signature: options.Signature = None,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Show a model's operators, shapes, types, MACs and weights."""
    from npuscope.api.models import inspect as inspect_model
    from npuscope.reports.terminal.inspection import inspection_view

    with progress() as step:
        result = inspect_model(model, input_shapes=input_shapes or (), signature=signature, progress=step)
    emit_answer(result, inspection_view, Typed(ctx, model, everything=everything), as_json=as_json)
