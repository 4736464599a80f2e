"""Lets Vela load while npuscope loads. Nothing heavy may be imported here."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from npuscope.compilers import cache, vela_process
from npuscope.errors import NpuscopeError


@contextmanager
def head_start(model: str, targets: Sequence[str]) -> Iterator[None]:
    """For a command that will estimate this file on these chips or, with none named, on all."""
    with ExitStack() as stack:
        with suppress(NpuscopeError, OSError, ValueError):  # the command itself reports a bad file or chip
            is_wanted = not targets or any(map(_has_ethos_u, targets))
            if is_wanted and not cache.may_hold(os.path.getsize(model)):
                stack.enter_context(vela_process.standing_by())
        yield


def _has_ethos_u(name: str) -> bool:
    from npuscope.targets.catalog import get_target

    npu = get_target(name).npu
    return npu is not None and npu.family == "ethos-u"
