"""The pictures that several checks share. Each is drawn only if an output asks for it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from knowable.engines import Column, select_list
from knowable.findings import Figure, Identifier, Name, Text, Value
from knowable.findings.pictures import Bar, Bars, Picture, Tone
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.examples import Unit
from knowable.tables.timelines import LANES, known_offset, place_of, timelines, worst_examples
from knowable.tables.times import Scale

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens

# About as many bars as can be read at a glance.
_BARS = 10
# The periods before and after a moment, by their edges in days.
_EARLIER = {
    -365: "over a year before",
    -90: "91 to 365 days before",
    -30: "31 to 90 days before",
    -7: "8 to 30 days before",
}
_LATER = {7: "up to 7 days after", 30: "8 to 30 days after", 365: "31 to 365 days after"}
# The periods are numbered in order of time: 0 to 4 before the moment's day, and 6 to 9 after it.
_DAY_0, _LAST_PERIOD = 5, 9
_SIDES: dict[Tone, str] = {"fine": "in training", "fault": "held out"}
_FLAGS: dict[Tone, str] = {
    "fault": "this finding",
    "warning": "another finding",
    "fine": "not flagged",
}


def records_around_the_moment(data: Data, source: str) -> Iterator[Picture]:
    events = data.events(source)
    if events.time().scale is Scale.NUMBER:
        return
    title = Text("Records of {source} for a few examples", source=Name(source))
    yield timelines(data, title, [(row, source) for row in worst_examples(data, source)])
    days = f"away / {DAY}"
    earlier = " ".join(f"WHEN {days} < {edge} THEN {n}" for n, edge in enumerate(_EARLIER))
    later = " ".join(f"WHEN {days} <= {edge} THEN {n}" for n, edge in enumerate(_LATER, _DAY_0 + 1))
    before = [*_EARLIER.values(), "up to 7 days before"]
    after = [*_LATER.values(), "over a year after"]
    labels = [*before, "day 0", *after]
    # Each record against its entity's last moment, as in the counts.
    last = select_list(*events.moments.last.stored("moment")[0])
    stamps, moment = events.stamps, data.examples.moment
    by_period = events.engine.rows(f"""
        SELECT CASE WHEN place = 'day 0' THEN {_DAY_0}
            WHEN place = 'after' THEN CASE {later} ELSE {_LAST_PERIOD} END
            ELSE CASE {earlier} ELSE {_DAY_0 - 1} END END, COUNT(*)
        FROM (SELECT {known_offset(stamps, moment)} AS away, {place_of(stamps, moment)} AS place
            FROM (SELECT *, {last} FROM {events.matched()}))
        WHERE place IS NOT NULL GROUP BY 1""")
    if counts := Counter(dict(by_period)):
        # Day 0 and the week on each side of it are shown even if they are empty.
        periods = range(min(*counts, _DAY_0 - 1), max(*counts, _DAY_0 + 1) + 1)
        bars = [Bar(labels[n], [(_period_tone(n), counts[n])], counts[n]) for n in periods]
        says = "All records, by when they became known"
        if events.moments.several and not events.spec.link:
            says += ", from each entity's last moment"
        yield Bars(Text(says), bars, {})


def _period_tone(period: int) -> Tone:
    if period == _DAY_0:
        return "warning"
    return "fine" if period < _DAY_0 else "fault"


def some_examples(data: Data, source: str, rows: str) -> Iterator[Picture]:
    """`rows` is a relation with `row_no`, beside the source's records."""
    events = data.events(source)
    if events.time().scale is not Scale.NUMBER:
        chosen = events.engine.rows(f"SELECT row_no FROM {rows} ORDER BY row_no LIMIT {LANES}")
        title = Text("Records of {source} for some of those examples", source=Name(source))
        yield timelines(data, title, [(row, source) for (row,) in chosen])


def rows_per_entity(data: Data, unit: Unit, sizes: str) -> Iterator[Picture]:
    """`sizes` is a relation with each `unit` and its number of rows, `n`."""
    largest = data.engine.rows(f"SELECT unit, n FROM {sizes} ORDER BY 2 DESC, 1 LIMIT {_BARS}")
    mean = float(data.engine.value(f"SELECT AVG(n) FROM {sizes}") or 0)
    bars = [Bar(Identifier(name), [("warning", size)], size) for name, size in largest]
    title = Text("Rows for each of the largest in {column}", column=Name(unit.name))
    yield Bars(title, [*bars, Bar("the mean", [("fine", mean)], Figure(mean, 1))], {})


def rows_on_each_side(data: Data, unit: Unit) -> Iterator[Picture]:
    assert data.split
    shared = data.engine.rows(f"""
        SELECT * FROM (
            SELECT {unit.sql} AS unit, COUNT(CASE WHEN side = first_side THEN 1 END) AS one,
                COUNT(CASE WHEN side > first_side THEN 1 END) AS other
            FROM (SELECT *, MIN(side) OVER (PARTITION BY {unit.sql}) AS first_side FROM {data.split.rows}
                WHERE round = 0 AND {unit.sql} IS NOT NULL)
            WHERE {data.split.trains("first_side")} GROUP BY 1)
        WHERE other > 0 ORDER BY LEAST(one, other) DESC, one + other DESC, unit LIMIT {_BARS}""")
    bars = [_two_sided_bar(Identifier(name), *counts) for name, *counts in shared]
    title = Text("Rows of the same {column} on both sides", column=Name(unit.name))
    yield Bars(title, bars, _SIDES)


def sides_over_time(data: Data) -> Iterator[Picture]:
    assert data.split
    moment, rows = data.examples.moment, f"{data.split.rows} WHERE round = 0 AND moment IS NOT NULL"
    start, end = data.engine.row(f"SELECT MIN({moment.wall}), MAX({moment.wall}) FROM {rows}")
    step = (end - start) // _BARS + 1
    if end - start >= _BARS * DAY:
        # The step is rounded up to whole days.
        step += -step % DAY
    held_out = data.split.is_held_out(ordered=True)
    counts = data.engine.rows(f"""
        SELECT CAST(FLOOR(({moment.wall} - {start}) / {step}) AS BIGINT),
            COUNT(CASE WHEN NOT {held_out} THEN 1 END), COUNT(CASE WHEN {held_out} THEN 1 END)
        FROM {rows} GROUP BY 1 ORDER BY 1""")
    bars = [
        _two_sided_bar(moment.show(start + period * step, period * step, "start"), *sizes)
        for period, *sizes in counts
    ]
    title = Text("The sides over time. Every held-out row should come after all training")
    yield Bars(title, bars, _SIDES)


def _two_sided_bar(label: Value, training: int, held_out: int) -> Bar:
    shown = Text("{one} + {other}", one=training, other=held_out)
    return Bar(label, [("fine", training), ("fault", held_out)], shown)


def columns_alone(screens: "ColumnScreens", at_fault: Sequence[Column]) -> Iterator[Picture]:
    validator = screens.validator
    features = validator.features
    # The strongest columns leave room for a weaker one at fault and for the last bar. Many columns
    # at fault may double the picture's length, and no more.
    shown = [f for rank, f in enumerate(features) if rank < _BARS - 2 or f.column in at_fault]
    scores = {f: validator.score(validator.alone(f))[1] for f in shown[: 2 * _BARS]}
    metric, rest = validator.score(validator.without(screens.flagged))
    chance = 0.5 if metric == "AUC" else 0.0
    if metric == "accuracy":
        chance = validator.score(validator.baseline)[1]

    def bar(label: Name | str, tone: Tone, score: float) -> Bar:
        return Bar(label, [(tone, max(0.0, score - chance))], Figure(score))

    bars = []
    for feature, score in sorted(scores.items(), key=lambda scored: -scored[1]):
        tone: Tone = "warning" if feature in screens.flagged else "fine"
        if feature.column in at_fault:
            tone = "fault"
        bars.append(bar(Name(feature.name), tone, score))
    bars.append(bar("all unflagged together", "other", rest))
    title = "How well each column predicts alone ({metric}; chance is {chance})"
    yield Bars(Text(title, metric=metric, chance=Figure(chance)), bars, _FLAGS)
