from npuscope.cli import options
from npuscope.cli.console import emit


def publish(run: options.Run, name: options.Name = None, as_json: options.Json = False) -> None:
    """Upload a run and its raw log to the hub of 'npuscope login'."""
    from npuscope.client import runs

    emit(runs.publish(run, name=name), lambda done: f"Published: {done.url}", as_json=as_json)
