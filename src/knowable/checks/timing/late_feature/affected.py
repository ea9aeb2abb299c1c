"""The rows on which a feature is not as it stood, for the finding about it."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import pyarrow as pa

from knowable.checks.offenders import sample_of_times
from knowable.findings import Evidence, Private, Text
from knowable.stats.variables import Ints
from knowable.tables import Data


class Affected:
    def __init__(self, data: Data, rows: Ints) -> None:
        """`rows` are ascending positions among the examples, from 0."""
        self._data, self.rows = data, len(rows)
        attached = data.engine.attach_named(pa.table({"row_no": rows + 1}))
        self._numbers = f"SELECT row_no FROM {attached}"
        self._core = f"{data.examples.core} WHERE row_no IN ({self._numbers})"
        self.entities: int = data.engine.value(f"SELECT COUNT(DISTINCT entity) FROM {self._core}")

    @property
    def matters(self) -> Text:
        return Text("That matters for {n:entity} ({rows:row}).", n=self.entities, rows=self.rows)

    @property
    def counts(self) -> dict[str, int]:
        return {"rows": self.rows, "entities": self.entities}

    def evidence(
        self, headings: Sequence[str] = (), cells: Iterable[Sequence[str]] = repeat(())
    ) -> Evidence:
        """`cells` go beside the first few rows."""
        data = self._data
        sample = sample_of_times("Some of them", data.engine, self._core, data.examples.moment, {})
        lines = [[*row, *map(Private, own)] for row, own in zip(sample.rows, cells, strict=False)]
        return Evidence(sample.title, [*sample.headings, *headings], lines)

    def fetch(self) -> Any:
        return self._data.examples.fetch(self._numbers)
