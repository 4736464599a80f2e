"""Keeps the answer to a question about a model, for when the same one is asked again."""

import os
from functools import partial
from pathlib import Path
from typing import TypeVar

from npuscope.compilers import neutron, vela
from npuscope.compilers.cache import cached
from npuscope.options import worded
from npuscope.profile import Record

_R = TypeVar("_R", bound=Record)


def remembered(kind: type[_R], question: partial[_R], **listeners: object) -> _R:
    """`question` takes a graph, and then values whose `repr` is whole. The `listeners` must not shape the answer."""
    graph, *others = question.args
    if not graph.data:
        return question(**listeners)
    asked = (
        question.func.__name__,
        graph.info,
        graph.warnings,
        graph.input_shapes,
        graph.signature,
        others,
        question.keywords,
        worded("its messages name flags", "its messages name fields"),
    )
    key = [repr(asked), vela.vela_version(), *neutron.identity(), _installed_files()]
    files = cached(graph.data, key, lambda: {"answer": question(**listeners).model_dump_json().encode()})
    return kind.model_validate_json(files["answer"])


def _installed_files() -> str:
    """The version number does not change with each install from a repository, or each edit of a checkout."""
    found = []
    for folder, children, names in os.walk(Path(__file__).parents[1]):
        children[:] = sorted(set(children) - {"__pycache__"})
        found += [(folder, name, os.stat(os.path.join(folder, name)).st_mtime_ns) for name in sorted(names)]
    return repr(found)
