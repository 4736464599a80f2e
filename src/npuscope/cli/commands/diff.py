from typing import Annotated

import typer

from npuscope.cli import options
from npuscope.cli.typed import Typed


def diff(
    ctx: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="The run to compare with: an id, a name or a file.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to judge.")],
    html: options.Html = None,
    markdown: options.Markdown = None,
    everything: options.All = False,
    as_json: options.Json = False,
) -> None:
    """Compare two runs layer by layer."""
    from npuscope.api import decisions
    from npuscope.cli.console import emit_answer
    from npuscope.outputs import writing
    from npuscope.reports.markdown import diff_markdown
    from npuscope.reports.terminal.diff import diff_view

    with writing(html, markdown) as write:
        result = decisions.diff(a, b)
        try:
            if html:
                from npuscope.reports.html.diff import diff_html

                write(html, diff_html(result).encode())
            if markdown:
                write(markdown, diff_markdown(result).encode())
        finally:
            emit_answer(result, diff_view, Typed(ctx, everything=everything), as_json=as_json)
