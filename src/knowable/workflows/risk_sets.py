"""Cases, each with controls who were at risk at the same moment: incidence density sampling.

A case's moment lies one horizon before its outcome. Its controls are drawn from all who could have had
that outcome then, later cases among them. To pair every entity with every moment would be too slow, so
some are drawn and held against the study's rules, and more are drawn for a moment that is left short.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.progress import announce
from knowable.sources.loading import Edited
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.follow_up import (
    ALL_DATED,
    STILL_TO_COME,
    end_of_observation,
    fully_observed,
    refuse_if_often_empty,
)
from knowable.tables.labels import immature
from knowable.tables.outcome_records import outcome_records, outcomes_by_row
from knowable.tables.population import MOST_CANDIDATES, Candidates, active, members, within_dates
from knowable.tables.records import Records
from knowable.tables.table import Table
from knowable.tables.times import INSTANT, WHOLE_DAY, Scale, start_of_day

# Each round draws this many times as many as the last, and the first as many times as are wanted.
# Every round reads the records again, so a few large ones cost less than many small ones.
_GROWTH = 4
# The pairs of an entity and a moment that are tested at once, which bounds the memory.
_BATCH = 1_000_000

MATCHED = Text("with someone else at risk then")
"""The step of the attrition that counts the cases who are kept."""

Pair = tuple[str, int]
"""An entity, and a moment in microseconds."""


class RiskSets:
    def __init__(
        self, data: Data, records: Records, as_examples: Callable[[Candidates], Table]
    ) -> None:
        """`records` are those of `population.from`. `data` need have no examples yet."""
        study = data.study
        assert study.population and study.population.controls
        self._data, self._records, self._as_examples = data, records, as_examples
        self._spec, self._controls = study.population, study.population.controls
        self._members = members(study, records)
        self._outcomes = outcome_records(data)
        time = self._outcomes.time
        if time.scale is not Scale.CALENDAR:
            raise InputError(f"{time.place} holds {time.scale.value}, and controls need dates.")
        width = INSTANT if time.width == INSTANT else WHOLE_DAY
        self._moment = time.on_same_clock("the risk sets", "moment", width)
        self.notes: list[Text] = []

    def sample(self) -> Candidates:
        query = f"SELECT DISTINCT CAST(entity AS VARCHAR) FROM {self._members.sql}"
        # In one order, so that every engine gives the same sample.
        entities = sorted(self._records.engine.arrow(query)[0].to_pylist())
        known = set(entities)
        outcomes = [pair for pair in self._before_outcomes() if pair[0] in known]
        cases = self._at_risk(outcomes, as_case=True) if outcomes else []
        wanted = Counter(moment for _, moment in cases)
        drawn = self._draw(entities, {at: n * self._controls for at, n in wanted.items()})
        matched = [(entity, moment) for entity, moment in cases if drawn[moment]]
        controls = [(entity, moment) for moment, some in drawn.items() for entity in some]
        which = "Their outcomes" if self._data.study.outcome.recurs else "Their first outcomes"
        together = Text("Cases, and up to {n:control} for each", n=self._controls)
        attrition = [
            (Text("Entities in {source}", source=Name(self._records.name)), len(entities)),
            (Text(which), len(outcomes)),
            (Text("Cases, who were at risk throughout the horizon"), len(cases)),
            (MATCHED, len(matched)),
            (together, len(matched) + len(controls)),
        ]
        self._note(matched, wanted, drawn)
        sampled = self._candidates(matched + controls)
        return replace(sampled, attrition=[*self._members.attrition, *attrition])

    def _before_outcomes(self) -> list[Pair]:
        """Each outcome's entity, with the moment whose horizon ends at that outcome."""
        local, outcome = self._data.sources.local_engine, self._data.study.outcome
        assert outcome.horizon
        at = "outcome_time" if self._moment.width == INSTANT else start_of_day("outcome_time")
        dated = "outcome_entity IS NOT NULL AND outcome_time IS NOT NULL"
        parts = [
            local.bring(
                engine,
                f"SELECT DISTINCT outcome_entity, {at} AS happened FROM {rows} WHERE {dated}",
            )
            for engine, rows in self._outcomes.relations.items()
        ]
        rows = f"({' UNION '.join(f'SELECT * FROM {part}' for part in parts)})"
        if not outcome.recurs:
            rows = f"(SELECT outcome_entity, MIN(happened) AS happened FROM {rows} GROUP BY 1)"
        size = outcome.horizon.size
        moment = f"happened - {size}"
        if outcome.horizon.unit == "months":
            # A month after 28 February falls short of 31 March, so that case is dated 1 March.
            back = f"months_later(happened, {-size})"
            moment = (
                f"{back} + CASE WHEN months_later({back}, {size}) < happened THEN {DAY} ELSE 0 END"
            )
        elif self._moment.width == WHOLE_DAY and size % DAY:
            raise InputError("The outcomes have dates, so outcome.horizon must be whole days.")
        return local.rows(f"SELECT DISTINCT outcome_entity, {moment} FROM {rows} ORDER BY 1, 2")

    def _draw(self, entities: list[str], wanted: Mapping[int, int]) -> dict[int, list[str]]:
        """For each moment, the `wanted` number of those at risk, or all of them if they are fewer."""
        random = np.random.default_rng(self._spec.seed)
        drawn: dict[int, list[str]] = {}
        times, tested = _GROWTH, 0
        while short := sorted(wanted.keys() - drawn.keys()):
            announce(f"Drawing controls for {len(short):,} moments")
            sizes = {moment: min(len(entities), times * wanted[moment]) for moment in short}
            if (tested := tested + sum(sizes.values())) > MOST_CANDIDATES:
                raise InputError(
                    f"Too few of the {len(entities):,} entities are at risk at the cases' moments to "
                    "find their controls. Narrow population.where, or lower population.controls."
                )
            for moments in _in_batches(sizes):
                pairs = [
                    (entities[place], moment)
                    for moment in moments
                    for place in random.choice(len(entities), sizes[moment], replace=False).tolist()
                ]
                found = defaultdict(list)
                for entity, moment in self._at_risk(pairs, as_case=False):
                    found[moment].append(entity)
                for moment in moments:
                    if len(found[moment]) >= wanted[moment] or sizes[moment] == len(entities):
                        random.shuffle(found[moment])
                        drawn[moment] = found[moment][: wanted[moment]]
            times *= _GROWTH
        return drawn

    def _at_risk(self, pairs: list[Pair], *, as_case: bool) -> list[Pair]:
        """Those that `build` would keep, and label as a case or else as a control."""
        study, tried = self._data.study, self._candidates(pairs)
        tried.sql = f"(SELECT * FROM {tried.sql} WHERE {within_dates(study, self._moment)})"
        tried.sql = f"({active(study, self._records, tried, self._members.sql)})"
        table = self._as_examples(tried)
        if not table.count:
            return []
        data = Data(Edited(self._data.sources, study, table))
        seen, _ = end_of_observation(data)
        rows = f"(SELECT * FROM {data.examples.rows} LEFT JOIN {outcomes_by_row(data)[0]} USING (row_no))"
        rows = seen.beside(rows)
        if isinstance(study.outcome.observed_until, str):
            refuse_if_often_empty(data, rows, seen.until)
        rules = [ALL_DATED] if study.outcome.recurs else [ALL_DATED, STILL_TO_COME]
        if as_case:
            rules += ["first_within IS NOT NULL", fully_observed(data, rows, seen)[1]]
        else:
            rules += ["first_within IS NULL", f"NOT {immature(data, seen.until)}"]
        kept = " AND ".join(f"({rule})" for rule in rules)
        at = data.examples.moment.wall
        return data.engine.rows(f"SELECT entity, {at} FROM {rows} WHERE {kept} ORDER BY 1, 2")

    def _candidates(self, pairs: list[Pair]) -> Candidates:
        assert self._records.entity
        entities = pa.array([entity for entity, _ in pairs], pa.string())
        if self._records.entity.integer:
            entities = entities.cast(pa.int64())
        moments = pa.array([moment for _, moment in pairs], pa.int64())
        sent = self._records.engine.attach_named(pa.table({"entity": entities, "moment": moments}))
        return Candidates(sent, self._moment, [], episodes=False, features=[])

    def _note(
        self, cases: list[Pair], wanted: Mapping[int, int], drawn: Mapping[int, list[str]]
    ) -> None:
        says = "The share of cases is set by population.controls, so a model's probabilities are not absolute risks."
        self.notes.append(Text(says))
        if short := sum(len(drawn[at]) < wanted[at] * self._controls for _, at in cases):
            says = "For {n:case}, too few others were at risk, so all of those were taken."
            self.notes.append(Text(says, n=short))


def _in_batches(sizes: Mapping[int, int]) -> Iterator[list[int]]:
    batch: list[int] = []
    total = 0
    for moment, size in sizes.items():
        if batch and total + size > _BATCH:
            yield batch
            batch, total = [], 0
        batch.append(moment)
        total += size
    yield batch
