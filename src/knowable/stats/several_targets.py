"""Several labels of the same rows, as one target for a split and a price."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from knowable.stats.metrics import Metric, find_metric
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints, Mask, Variable, renumber

# A split holds a count for each cluster in each stratum, so their number is bounded.
_MOST_STRATA = 60
# Smaller strata cannot be shared out, and would all go to the largest side.
_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Several(Target):
    """`y` is 0 on a row that has any of the labels. The parts each have a model of their own."""

    parts: tuple[Target, ...]

    name, metrics_read, has_classes = "several", (), False

    @classmethod
    def of(cls, parts: Sequence[Target]) -> Target:
        """A single part is returned as it is."""
        if len(parts) == 1:
            return parts[0]
        unlabelled = np.all([np.isnan(part.y) for part in parts], axis=0)
        return cls(np.where(unlabelled, np.nan, 0.0), parts[0].variable, parts=tuple(parts))

    @classmethod
    def recognise(cls, variable: Variable, happened: Floats | None, task: str | None) -> None:
        """No single column is several targets."""

    @property
    def each(self) -> tuple[Target, ...]:
        return self.parts

    @cached_property
    def matrix(self) -> Floats:
        return np.hstack([part.matrix for part in self.parts])

    @property
    def class_of_row(self) -> Floats | None:
        """Of the label whose rarest class a side would lack soonest."""
        classes = [part.y for part in self.parts if part.has_classes]
        return min(classes, key=_rarest_count, default=None)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(super().take(rows), parts=tuple(part.take(rows) for part in self.parts))

    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        return "skill", skill

    def metrics(self, chosen: str | None = None) -> list[Metric]:
        """Those of the first part. `by_metric` gives parts that share theirs."""
        return self.parts[0].metrics(chosen)

    def strata(self) -> Ints:
        """Each row goes by the rarest class that it has. Large strata are then cut by the other labels."""
        own = np.array([renumber(part.strata()) for part in self.parts])
        sizes = np.array([np.bincount(codes)[codes] for codes in own])
        rarest = sizes.argmin(axis=0)
        strata = _largest_kept(rarest * (own.max() + 1) + own[rarest, np.arange(own.shape[1])])
        for codes in own[np.argsort(sizes.min(axis=1), kind="stable")]:
            for stratum in np.argsort(-np.bincount(strata), kind="stable"):
                rows = np.flatnonzero(strata == stratum)
                counts = np.bincount(codes[rows])
                # The commonest class keeps the stratum's number, and with it go those that are too small.
                for code in np.argsort(-counts, kind="stable")[1:]:
                    if counts[code] >= _FEWEST_ROWS and strata.max() + 1 < _MOST_STRATA:
                        strata[rows[codes[rows] == code]] = strata.max() + 1
        return strata


def by_metric(targets: Sequence[Target], chosen: str | None) -> list[tuple[Target, Metric]]:
    """The targets that share a metric, each set as one. `chosen` holds for those that it suits."""
    wanted = find_metric(chosen) if chosen else None
    if not any(wanted in target.metrics() for target in targets):
        # With a metric that suits none of them, this raises the usual error.
        targets[0].metrics(chosen)
    sharing: dict[Metric, list[Target]] = {wanted: []} if wanted else {}
    for target in targets:
        metric = wanted if wanted and wanted in target.metrics() else target.metrics()[0]
        sharing.setdefault(metric, []).append(target)
    return [(Several.of(parts), metric) for metric, parts in sharing.items()]


def _rarest_count(classes: Floats) -> int:
    counts = np.unique(classes[~np.isnan(classes)], return_counts=True)[1]
    return int(counts.min(initial=len(classes)))


def _largest_kept(strata: Ints) -> Ints:
    """Numbered from 0, with the smallest ones together where there are too many."""
    strata = renumber(strata)
    place_by_size = np.argsort(-np.bincount(strata), kind="stable").argsort()
    return np.asarray(np.minimum(place_by_size, _MOST_STRATA - 1)[strata])
