"""How a model is to be measured."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.options import BACKEND, RUNS, SEED, THREADS, TIMEOUT, WARMUP
from npuscope.probe.delegates import TITLES

RUNNERS = ("auto", "probe", "benchmark_model")
_DELEGATE_NAMES = ("auto", "none", "cpu", *TITLES)
_PATH = re.compile(r"[/\\]|\.(so|dll|dylib)\b")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The arguments of `npuscope.run` that shape a measurement. They are checked when it is made."""

    backend: str | None = None
    delegate: str = "auto"
    delegate_options: Mapping[str, str] = field(default_factory=dict)
    threads: int = 1
    runs: int | None = None
    warmup: int | None = None
    inputs: Sequence[str | os.PathLike[str]] = ()
    seed: int = 0
    layers: bool = True
    runner: str = "auto"
    image: str | None = None
    timeout: str | float | None = None
    zero_copy: bool | None = None
    neutron_statistics: str | os.PathLike[str] | None = None
    target: str | None = None
    allow_flash_write: bool = False

    def __post_init__(self) -> None:
        delegate = os.fspath(self.delegate)
        tidy = {
            "backend": self.backend and self.backend.lower(),
            "delegate": delegate.lower() if delegate.lower() in _DELEGATE_NAMES else delegate,
            "delegate_options": {key: str(value) for key, value in (self.delegate_options or {}).items()},
            "inputs": (self.inputs,) if isinstance(self.inputs, str | os.PathLike) else tuple(self.inputs),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        self._check()

    def _check(self) -> None:
        for option in (BACKEND, THREADS, RUNS, WARMUP, SEED, TIMEOUT):
            option.read(getattr(self, option.key))
        if self.delegate not in _DELEGATE_NAMES and not self.delegate_is_path:
            raise InputError(
                f"Unknown delegate {self.delegate!r}. Use {', '.join(_DELEGATE_NAMES)}, or a library's path."
            )
        if self.runner not in RUNNERS:
            raise InputError(f"Unknown runner {self.runner!r}. Use {', '.join(RUNNERS)}.")
        for text in (self.delegate, *self.delegate_options, *self.delegate_options.values()):
            if not text.isprintable():
                raise InputError(f"{text!r} holds a control character. Remove it.")

    @property
    def delegate_is_path(self) -> bool:
        return bool(_PATH.search(self.delegate))

    @property
    def timeout_s(self) -> float | None:
        """The limit for loading the model, or for one inference."""
        seconds: int | None = TIMEOUT.read(self.timeout)
        return seconds
