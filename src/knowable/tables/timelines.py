"""A few examples with their records, summarised inside the engine for drawing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from knowable.engines import literal
from knowable.findings import Identifier, Text
from knowable.findings.pictures import Drawn, Lane, Spot, Timelines
from knowable.study import Boundary
from knowable.study.durations import micros
from knowable.tables.boundary import TimeComparison
from knowable.tables.data import Data
from knowable.tables.event_scan import RecordMark, marked
from knowable.tables.events import Events
from knowable.tables.horizons import horizon_end
from knowable.tables.labels import outcomes, time_of
from knowable.tables.times import Time

# Enough examples to show a pattern, in a picture that can still be read at a glance.
LANES = 5
# Records are binned into this many spots on each side of the moment, so that a picture stays
# small however many records there are.
_SPOTS = 120
# The axis may stretch the time near the moment, so records also share a spot only if their
# distances from it differ by less than about one part in this many.
_FINENESS = 8


@dataclass(frozen=True)
class FeatureReads:
    """How one feature read a source, and the boundary that it should have kept."""

    cell: str
    """What to select from the records, for `is_read`."""
    is_read: str
    """SQL over a record beside an example."""
    offset: int
    lookback: int | None
    boundary: Boundary
    with_marks: Callable[[str], str]
    """Adds to a relation of examples what `is_read` needs of them."""


def timelines(
    data: Data,
    title: Text,
    chosen: Sequence[tuple[int, str | None]],
    feature: FeatureReads | None = None,
) -> Timelines:
    """`chosen` are the row numbers of examples, each with the source to draw.

    With a `feature`, only the records that it read are drawn, around the moment at which it is taken.
    """
    examples, study, end = data.examples, data.study, horizon_end(data)
    only = among([row for row, _ in chosen])
    offset = feature.offset if feature else 0
    located = examples.engine.rows(f"""
        SELECT row_no, entity, {examples.moment.plus(offset).wall},
            COALESCE({end.latest.at}, {end.earliest.at}) - moment
        FROM {end.beside(examples.core)} WHERE {only}""")
    details = {row: rest for row, *rest in located}
    sources = dict.fromkeys(source for _, source in chosen if source)
    spots = {source: _spots(data.events(source), only, feature) for source in sources}
    outcome_offsets = {
        row: away - offset for row, away in _outcomes(data, only) if away is not None
    }
    lanes = []
    for row, source in chosen:
        entity, wall, length = details[row]
        who, when = Identifier(entity) if entity else None, examples.moment.show(wall)
        drawn: Drawn = study.events[source].role if source else "history"
        if feature:
            drawn = "read"
        own = spots[source].get(row, []) if source else []
        horizon = max(0, length - offset) if length else None
        lanes.append(Lane(who, when, source, own, drawn, outcome_offsets.get(row), horizon))
    if feature:
        return Timelines(title, lanes, feature.lookback)
    return Timelines(
        title, lanes, None if study.moment.history is None else micros(study.moment.history)
    )


def among(rows: Sequence[int]) -> str:
    """SQL for: the example has one of these row numbers. No row has the number 0."""
    return f"row_no IN ({', '.join(map(str, sorted({0, *rows})))})"


def worst_examples(data: Data, source: str, count: int = LANES) -> list[int]:
    """One example each of the entities with the most late records, or else of the first entities."""
    scan, events = data.scan(source), data.events(source)
    most_late = scan.engine.rows(f"""
        SELECT entity FROM {scan.groups} WHERE {marked(RecordMark.LATE)} AND entity IS NOT NULL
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


def known_offset(stamps: Sequence[Time], moment: Time) -> str:
    """SQL for how long after the moment a record with these `stamps` became known."""
    offsets = [TimeComparison(stamp, moment).offset for stamp in stamps]
    return offsets[0] if len(offsets) == 1 else f"GREATEST({', '.join(offsets)})"


def place_of(stamps: Sequence[Time], moment: Time) -> str:
    held = [TimeComparison(stamp, moment) for stamp in stamps]
    before = " AND ".join(pair.before for pair in held)
    later_day = " OR ".join(f"({pair.after} AND NOT {pair.same_day})" for pair in held)
    return f"CASE WHEN {before} THEN 'before' WHEN {later_day} THEN 'after' WHEN NOT ({before}) THEN 'day 0' END"


def placed_records(events: Events, only: str, feature: FeatureReads | None) -> str:
    """The records of `only` some examples: `row_no`, `entity`, how far `away`, `place`, and `late` as 1 or 0."""
    moment, stamps = events.examples.moment, events.stamps
    records, counted, late = events.records(), "TRUE", events.refused(moment)
    examples = events.each_example(only=only)
    if feature:
        moment, examples = moment.plus(feature.offset), feature.with_marks(examples)
        records, counted = events.records(extra=[feature.cell]), feature.is_read
        late = f"NOT COALESCE({events.allowed(moment, feature.boundary)}, FALSE)"
    away, place = known_offset(stamps, moment), place_of(stamps, moment)
    if feature and len(stamps) > 1:
        # A record that was read is drawn even if it does not say when it was available.
        away = f"COALESCE({away}, {known_offset(stamps[:1], moment)})"
        place = f"COALESCE({place}, {place_of(stamps[:1], moment)})"
    return f"""(
        SELECT row_no, entity, {away} AS away, {place} AS place, CASE WHEN {late} THEN 1 ELSE 0 END AS late
        FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {counted})"""


def _spots(events: Events, only: str, feature: FeatureReads | None) -> dict[int, list[Spot]]:
    distance = "CAST(ABS(away) AS DOUBLE)"
    furthest = f"MAX({distance}) OVER (PARTITION BY row_no, place)"
    spots: dict[int, list[Spot]] = {}
    for row, away, place, late, count in events.engine.rows(f"""
        SELECT row_no, MIN(away), place, late, COUNT(*) FROM (
            SELECT *, CAST(FLOOR(away / (1 + {furthest}) * {_SPOTS}) AS BIGINT) AS spot,
                CAST(FLOOR(LN(1 + {distance}) * {_FINENESS}) AS BIGINT) AS fine_spot
            FROM {placed_records(events, only, feature)} WHERE place IS NOT NULL AND away IS NOT NULL)
        GROUP BY row_no, place, late, spot, fine_spot ORDER BY 1, 2, 3, 4"""):
        spots.setdefault(row, []).append(Spot(away, place, bool(late), count))
    return spots


def _outcomes(data: Data, only: str) -> Iterator[tuple[int, int | None]]:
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
