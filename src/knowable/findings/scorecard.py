"""What `score` gives beside its metrics: classes, calibration, sites, external sets and targets."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from knowable.findings.scores import Scoring
from knowable.findings.values import Identifier, Name, Text
from knowable.output import IsInput
from knowable.stats.estimates import Compared, Estimate


@dataclass(frozen=True)
class Subgroup:
    """The scores of one class against the rest, or those within one site."""

    name: Name | Identifier | str
    rows: int | None
    """None where the All of Us rule holds."""
    entities: int | None
    metrics: tuple[Compared, ...]
    remark: str | None = None
    """Why a metric is undefined or missing."""


@dataclass(frozen=True)
class Spread:
    """How the first metric varies between the sites that have a value of it."""

    metric: str
    label: str
    sites: int
    lowest: float
    median: float
    highest: float
    standard_deviation: float
    by_chance: float | None
    """The standard deviation that sampling alone would give."""


@dataclass(frozen=True)
class BySite:
    column: str
    sites: tuple[Subgroup, ...]
    spread: Spread | None


@dataclass(frozen=True)
class Bin:
    """Rows with similar predicted chances."""

    predicted: float
    """Their mean."""
    observed: Estimate
    rows: int | None


@dataclass(frozen=True)
class Curve:
    """The calibration curve of one column of predictions."""

    prediction: str
    bins: tuple[Bin, ...]


def _is_no_input(_: Path) -> bool:
    return False


@dataclass(frozen=True, repr=False, kw_only=True)
class Scorecard(Scoring):
    """The scores on one test set: of one target, or the means of several."""

    target: str | None = None
    side: str | None = None
    """The name of the test set, if the study has a split."""
    threshold: float | None = None
    horizon: float | None = None
    """In the unit of the follow-up time."""
    aggregate: Literal["mean", "max"] | None = None
    """If set, `classes`, `curves` and `sites` count each entity once. Otherwise they count rows."""
    interval_unit: Literal["row", "entity", "site"] = "entity"
    warnings: tuple[Text, ...] = ()
    classes: tuple[Subgroup, ...] = ()
    curves: tuple[Curve, ...] = ()
    sites: tuple[BySite, ...] = ()
    """One for each column of `examples.site`."""
    targets: tuple["Scorecard", ...] = ()
    external: tuple["Scorecard", ...] = ()
    is_input: IsInput = field(default=_is_no_input, compare=False)
    """Whether a file is one that the study names, and so no place for an output."""

    def with_parts(self) -> Iterator["Scorecard"]:
        """These scores, and then those of each target and each external set."""
        yield self
        for part in (*self.targets, *self.external):
            yield from part.with_parts()

    def all_warnings(self) -> Iterator[Text]:
        """Those of the targets and the external sets too."""
        for part in self.with_parts():
            for warning in part.warnings:
                if part.side == self.side:
                    yield warning
                else:
                    yield Text("In {side}: {says}", side=Name(part.side or ""), says=warning)
