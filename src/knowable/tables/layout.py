"""What a clinical layout knows of outcomes and follow-up, so that the study need not declare it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from knowable.study import EventsSpec
    from knowable.tables.table import Table


@dataclass(frozen=True)
class Unlisted:
    """Records that no feature reads, and so are not among the study's `events`."""

    name: str
    table: "Table"
    spec: "EventsSpec"


class Layout:
    """That of a study with no layout, which knows nothing. `sources/presets` has the others."""

    repeats: Mapping[str, str] = {}
    """Each source that tells another's facts again, as eras do, with that other."""

    @property
    def outcome_sources(self) -> list[str]:
        """The sources in which a record of a target concept, or of a descendant, is the outcome."""
        return []

    @property
    def outcome_cohort(self) -> Unlisted | None:
        """Records that are all outcomes. They take the place of `outcome_sources`."""
        return None

    @property
    def observation_periods(self) -> Unlisted | None:
        """The spans of time in which an entity's outcomes would have been recorded."""
        return None
