"""How a model is to be measured."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from npuscope.errors import InputError
from npuscope.probe.delegates import BACKENDS, TITLES
from npuscope.units import parse_ms

RUNNERS = ("auto", "probe", "benchmark_model")
_DELEGATE_NAMES = ("auto", "none", "cpu", *TITLES)
_LIMITS = {"threads": (1, 256), "runs": (1, 1_000_000), "warmup": (0, 1_000_000), "seed": (0, 2**63)}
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
        if self.backend not in (None, *BACKENDS):
            raise InputError(f"Unknown backend {self.backend!r}. Use npu, gpu or cpu.")
        if self.delegate not in _DELEGATE_NAMES and not self.delegate_is_path:
            raise InputError(
                f"Unknown delegate {self.delegate!r}. Use {', '.join(_DELEGATE_NAMES)}, or a library's path."
            )
        if self.runner not in RUNNERS:
            raise InputError(f"Unknown runner {self.runner!r}. Use {', '.join(RUNNERS)}.")
        for name, (least, most) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise InputError(
                    f"Cannot use {value!r} for --{name}. Give a number from {least} to {most:,}."
                )
        for text in (self.delegate, *self.delegate_options, *self.delegate_options.values()):
            if not text.isprintable():
                raise InputError(f"{text!r} holds a control character. Remove it.")
        _ = self.timeout_s

    @property
    def delegate_is_path(self) -> bool:
        return bool(_PATH.search(self.delegate))

    @property
    def timeout_s(self) -> float | None:
        """The limit for loading the model, or for one inference. A bare number is in seconds."""
        if self.timeout is None:
            return None
        bare = not isinstance(self.timeout, str) or not self.timeout.strip()[-1:].isalpha()
        seconds = parse_ms(f"{self.timeout}s" if bare else self.timeout, "time limit") / 1000
        return max(1, math.ceil(seconds))
