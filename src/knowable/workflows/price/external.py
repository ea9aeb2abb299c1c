"""The score on each external test set, which is never pooled with the internal one."""

from collections.abc import Iterator

from knowable.errors import InputError
from knowable.findings.scores import ExternalScore

from .refits import Refits, State


def on_each_external_set(refits: Refits) -> Iterator[ExternalScore]:
    for name, external in refits.external.items():
        reported = external.fit(State()).pooled.estimate()
        try:
            repaired = external.fit(refits.proven).pooled.estimate()
            confirmed = external.fit(refits.proven | refits.suspected).pooled.estimate()
        except InputError:
            # Every training row shares something with it, or comes too late for it.
            yield ExternalScore(name, reported, None, None)
        else:
            yield ExternalScore(name, reported, repaired, confirmed)
