"""A few examples with their records, summarised inside the engine for drawing."""

from collections.abc import Iterator, Sequence
from typing import Any

from knowable.engines import literal
from knowable.findings import Identifier, Text
from knowable.findings.pictures import Lane, Timelines
from knowable.study.durations import micros
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data
from knowable.tables.event_scan import Mark, marked
from knowable.tables.events import Events
from knowable.tables.labels import outcomes, time_of

# Enough examples to show a pattern, in a picture that can still be read at a glance.
LANES = 5
# Records are binned into this many spots on each side of the moment, so that a picture stays
# small however many records there are.
_SPOTS = 120


def timelines(data: Data, title: Text, chosen: Sequence[tuple[int, str | None]]) -> Timelines:
    """`chosen` are the row numbers of examples, each with the source to draw."""
    examples, study = data.examples, data.study
    only = f"row_no IN ({', '.join(str(row) for row in {0, *(row for row, _ in chosen)})})"
    query = f"SELECT row_no, entity, {examples.moment.wall} FROM {examples.core} WHERE {only}"
    located = {row: (entity, wall) for row, entity, wall in examples.engine.rows(query)}
    sources = dict.fromkeys(source for _, source in chosen if source)
    records = {source: _records(data.events(source), only) for source in sources}
    outcome_offsets = dict(_outcomes(data, only))
    lanes = []
    for row, source in chosen:
        entity, wall = located[row]
        spots = records[source].get(row, []) if source else []
        who, when = Identifier(entity) if entity else None, examples.moment.show(wall)
        drawn, late = [spot[:3] for spot in spots], sum(spot[3] for spot in spots)
        used = bool(source and study.events[source].role == "used")
        lanes.append(Lane(who, when, source, drawn, late, used, outcome_offsets.get(row)))
    history = None if study.moment.history is None else micros(study.moment.history)
    horizon = None if study.outcome.horizon is None else micros(study.outcome.horizon)
    return Timelines(title, lanes, history, horizon)


def worst_examples(data: Data, source: str, count: int = LANES) -> list[int]:
    """One example each of the entities with the most late records, or else of the first entities."""
    scan, events = data.scan(source), data.events(source)
    most_late = scan.engine.rows(f"""
        SELECT entity FROM {scan.groups} WHERE {marked(Mark.LATE)} AND entity IS NOT NULL
        GROUP BY entity ORDER BY SUM(records) DESC, entity LIMIT {count}""")
    worst = [entity for (entity,) in most_late]
    if not worst:
        first = f"""SELECT MAX(row_no) FROM {data.examples.core} WHERE moment IS NOT NULL
            GROUP BY entity ORDER BY 1 LIMIT {count}"""
        return [row for (row,) in data.engine.rows(first)]
    examples = events.each_example(only=f"entity IN ({', '.join(map(literal, worst))})")
    # With a link, the example that has the most; without, the last, for which they are surely late.
    rank = "COUNT(*)" if events.spec.link else "MAX(moment)"
    ranked = events.engine.rows(f"""
        SELECT entity, row_no FROM {events.records()} JOIN {examples} USING ({events.owner_columns})
        WHERE {events.refused(data.examples.moment)} GROUP BY entity, row_no ORDER BY {rank}, row_no DESC""")
    return [dict(ranked)[entity] for entity in worst if entity in dict(ranked)]


def known_offset(events: Events) -> str:
    """SQL for how long after the moment a record became known."""
    offsets = [TimeComparison(stamp, events.examples.moment).offset for stamp in events.stamps]
    return offsets[0] if len(offsets) == 1 else f"GREATEST({', '.join(offsets)})"


def place_of(events: Events) -> str:
    held = [TimeComparison(stamp, events.examples.moment) for stamp in events.stamps]
    before = " AND ".join(pair.before for pair in held)
    later_day = " OR ".join(f"({pair.after} AND NOT {pair.same_day})" for pair in held)
    return f"CASE WHEN {before} THEN 'before' WHEN {later_day} THEN 'after' WHEN NOT ({before}) THEN 'day 0' END"


def _records(events: Events, only: str) -> dict[int, list[tuple[Any, ...]]]:
    """Each example's spots: the offset, the place, and how many records lie there and are late."""
    late = f"CASE WHEN {events.refused(events.examples.moment)} THEN 1 ELSE 0 END"
    placed = f"""
        SELECT row_no, {known_offset(events)} AS away, {place_of(events)} AS place, {late} AS late
        FROM {events.records()} JOIN {events.each_example(only=only)} USING ({events.owner_columns})"""
    spots: dict[int, list[tuple[Any, ...]]] = {}
    for row, *spot in events.engine.rows(f"""
        SELECT row_no, MIN(away), place, COUNT(*), SUM(late) FROM (
            SELECT *, FLOOR(away / (1 + MAX(ABS(away)) OVER (PARTITION BY row_no, place)) * {_SPOTS}) AS spot
            FROM ({placed}) WHERE place IS NOT NULL AND away IS NOT NULL)
        GROUP BY row_no, place, CAST(spot AS BIGINT) ORDER BY 1, 2, 3"""):
        spots.setdefault(row, []).append(tuple(spot))
    return spots


def _outcomes(data: Data, only: str) -> Iterator[tuple[int, int]]:
    examples, spec = data.examples, data.study.outcome
    if spec.time:
        offset = TimeComparison(time_of(data, "time"), examples.moment).offset
        query = f"SELECT row_no, {offset} FROM {examples.rows} WHERE {only}"
        yield from examples.engine.rows(query)
    elif spec.from_:
        events = data.events(spec.from_)
        some = events.each_example(only=only)
        joined = f"{some} JOIN {outcomes(data, some)} USING (row_no)"
        yield from events.engine.rows(f"SELECT row_no, first_within - moment FROM {joined}")
