import typer

from npuscope.cli import options
from npuscope.cli.console import emit, progress

app = typer.Typer(add_completion=False)


@app.command()
def inspect(
    model: options.Model, input_shapes: options.InputShapes = None, as_json: options.Json = False
) -> None:
    """Show a model's operators, shapes, types, MACs and weights."""
    from npuscope.api.models import inspect as inspect_model
    from npuscope.reports.terminal.inspection import inspection_view

    with progress() as step:
        result = inspect_model(model, input_shapes=input_shapes or (), progress=step)
    emit(result, inspection_view, as_json=as_json)
