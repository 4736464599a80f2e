"""Gives promising edits to the vendor's compiler, whose figures then replace those of our model."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from npuscope.analysis.advice.lab import Lab, Suggestion, Trial
from npuscope.profile import Notice
from npuscope.progress import Progress

_COMPILERS_AT_ONCE = 2
_COMPILING_S = 90


class Confirmer:
    """No compile starts once its time is up. A trial that is not compiled keeps its modelled figures."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        self._lab, self._progress = lab, progress
        self._deadline = time.monotonic() + _COMPILING_S
        self._tried = self._missed = 0

    def suggestions(self, suggestions: Sequence[Suggestion]) -> list[Suggestion]:
        trials = iter(self.trials([each.trial for each in suggestions if each.trial]))
        return [replace(each, trial=each.trial and next(trials)) for each in suggestions]

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        if not self._lab.can_compile:
            return list(trials)
        edited = [trial for trial in trials if trial.profile is not self._lab.profile]
        results = {}
        pool = ThreadPoolExecutor(_COMPILERS_AT_ONCE)
        try:
            jobs = [pool.submit(self._compiled, trial) for trial in edited]
            for number, (trial, job) in enumerate(zip(edited, jobs, strict=True), 1):
                self._progress(f"Estimating changed model {number} of {len(edited)}")
                results[id(trial)] = job.result()
        finally:
            pool.shutdown(cancel_futures=True)
        self._tried += len(edited)
        self._missed += sum(results[id(trial)] is trial for trial in edited)
        return [results.get(id(trial), trial) for trial in trials]

    def warnings(self) -> Iterator[Notice]:
        if self._missed and self._lab.profile.latency.basis == "vendor":
            message = (
                f"The compiler failed or ran out of time on {self._missed} of {self._tried} changed models, "
                "so their figures are modelled."
            )
            yield Notice(code="advice_modelled", message=message)

    def _compiled(self, trial: Trial) -> Trial:
        return self._lab.compiled(trial) if time.monotonic() < self._deadline else trial
