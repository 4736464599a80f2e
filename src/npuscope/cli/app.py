"""The `npuscope` command: finds the verb, and turns errors into a line and an exit code."""

import difflib
import gc
import importlib
import keyword
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from npuscope.errors import CancelledError, NpuscopeError
from npuscope.version import __version__

PANELS = {
    "Profile": ("fit", "estimate", "run", "import", "tui"),
    "Decide": ("advise", "optimize", "diff", "check", "package"),
    "Saved runs": ("history", "show", "export", "delete"),
    "Models, chips and boards": ("inspect", "targets", "devices", "doctor", "probe", "calibrate"),
    "Hub": ("serve", "worker", "token", "login", "publish"),
}
_PANEL_OF = {verb: panel for panel, verbs in PANELS.items() for verb in verbs}
_ALIASES = {"optimise": "optimize"}


class _Verbs(TyperGroup):
    """Imports a command's file only when it is called, which keeps start-up short."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_PANEL_OF)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        cmd_name = _ALIASES.get(cmd_name, cmd_name)
        if cmd_name not in _PANEL_OF:
            nearest = difflib.get_close_matches(cmd_name, _PANEL_OF, n=1)
            ctx.fail(f"No such command {cmd_name!r}." + "".join(f" Did you mean {each}?" for each in nearest))
        name = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        module = importlib.import_module(f"npuscope.cli.commands.{name}")
        if (verb := getattr(module, "app", None)) is None:
            verb = typer.Typer(add_completion=False)
            verb.command()(getattr(module, name))
        command: Any = typer.main.get_command(verb)
        command.name, command.rich_help_panel = cmd_name, _PANEL_OF[cmd_name]
        return command

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as stop:  # Typer would end with 130, and say nothing
            raise CancelledError(str(stop) or "Cancelled.") from None


app = typer.Typer(
    cls=_Verbs,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _root(
    ctx: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
) -> None:
    """Profile TFLite models on NXP edge chips, with or without a board."""
    if version:
        typer.echo(f"npuscope {__version__}")
        raise typer.Exit
    if ctx.invoked_subcommand is None:
        on_terminal = sys.stdin.isatty() and sys.stdout.isatty()
        raise typer.Exit(run(["tui" if on_terminal else "--help"]))


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    debug = "--debug" in arguments
    try:
        words = [word for word in arguments if word != "--debug"]
        code = app(words, "npuscope", standalone_mode=False, obj=words)
    except (Exception, KeyboardInterrupt) as error:
        if debug:
            raise
        return _report(error)
    return code if isinstance(code, int) else 0


def _report(error: BaseException) -> int:
    from npuscope.cli.console import print_error

    if isinstance(error, typer.Abort | KeyboardInterrupt):
        error = CancelledError("Cancelled.")
    if isinstance(error, NpuscopeError):
        print_error(str(error))
        return error.exit_code
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        print_error(
            f"{error.format_message()}\nSee '{context.command_path if context else 'npuscope'} --help'."
        )
        return 2
    print_error(f"npuscope failed: {error!r}\nThis is a bug. Run again with --debug for the traceback.")
    return 3


def main() -> None:
    # Otherwise NumPy's idle threads spin for 30 ms or more as it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    for stream in (sys.stdout, sys.stderr):
        # A redirected stream on Windows uses a code page that lacks most characters.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Collecting among freshly imported modules, and once more at exit, is much of a short command's time.
    gc.set_threshold(300_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
