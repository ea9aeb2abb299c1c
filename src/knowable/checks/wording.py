"""What several checks say in the same way."""

from collections.abc import Iterable

from knowable.engines import Column
from knowable.findings import Name, Share, Text

SAMPLE_ROWS = 5
BREAKDOWN_ROWS = 20
NO_CASES = Text("It is no yes or no, and so has no cases and controls.")
"""Why a check that compares cases with controls skips one of several labels."""


def part_of(part: int, whole: int, noun: str) -> Text:
    """ "60 of 1,000 records (6.0%)"."""
    template = f"{{part}} of {{whole:{noun}}} ({{share}})"
    return Text(template, part=part, whole=whole, share=Share(part, whole))


def named(columns: Iterable[Column]) -> tuple[Name, ...]:
    return tuple(Name(column.name) for column in columns)
