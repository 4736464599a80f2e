"""What the user typed, for the hints that build on it."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import typer

from npuscope.errors import NpuscopeError
from npuscope.reports.terminal.hints import Asked

if TYPE_CHECKING:
    from npuscope.api.models import Graph


class Typed(Asked):
    def __init__(self, ctx: typer.Context, model: str | None = None, *, everything: bool) -> None:
        flags = {}
        for option in ctx.command.params:
            flag, value = option.opts[0], ctx.params.get(option.name or "")
            if value is True:
                flags[flag] = [flag]
            elif value and value != option.default:
                values = value if isinstance(value, list | tuple) else [value]
                flags[flag] = [word for each in values for word in (flag, str(each))]
        if model and model.startswith("-"):
            model = os.path.join(os.curdir, model)
        super().__init__(ctx.obj, model, flags, everything)
        self._shapes, self._signature = ctx.params.get("input_shapes") or (), ctx.params.get("signature")

    @cached_property
    def _graph(self) -> "Graph | None":
        from npuscope.api.models import SAMPLE_NAMES, load_model

        # A pipe can be read only once.
        if self.model and (self.model in SAMPLE_NAMES or os.path.isfile(self.model)):
            with suppress(NpuscopeError):
                return load_model(self.model, input_shapes=self._shapes, signature=self._signature)
        return None

    def is_compiled(self) -> bool:
        return bool(self._graph and self._graph.compilation)

    def open_shapes(self) -> list[str]:
        from npuscope.api.next_steps import example_shapes

        return example_shapes(self._graph) if self._graph else []

    def member(self, position: int) -> Asked | None:
        from npuscope.api.next_steps import member_file

        if not (self.model and os.path.isfile(self.model)):
            return None
        file, shapes = member_file(self.model, position)
        words = [word for shape in shapes for word in ("--input-shape", shape)]
        return Asked(model=file, flags={**self.flags, "--input-shape": words})
