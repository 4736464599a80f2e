from npuscope.cli import options
from npuscope.cli.console import emit


def targets(as_json: options.Json = False) -> None:
    """List the chips, smallest first."""
    from npuscope.api.targets import list_targets
    from npuscope.reports.terminal.targets import targets_view

    emit(list_targets(), targets_view, as_json=as_json)
