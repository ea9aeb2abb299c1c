"""The records that are outcomes: those that `outcome.from` names, or else those of a clinical layout."""

from dataclasses import dataclass, replace

from knowable.engines import Engine, select_list
from knowable.errors import InputError
from knowable.tables.data import Data, once
from knowable.tables.hierarchy import is_among
from knowable.tables.labels import outcomes, summary_of_outcomes
from knowable.tables.layout import Unlisted
from knowable.tables.records import Records
from knowable.tables.times import WHOLE_DAY, Time, WidthByRow


@dataclass(frozen=True)
class OutcomeRecords:
    name: str
    """What messages call them."""
    sources: tuple[Records, ...]
    time: Time
    """Over each of `relations`."""
    relations: dict[Engine, str]
    """In each engine that holds some: `outcome_entity`, as text, and the columns of `time`."""


def has_outcome_records(data: Data) -> bool:
    layout = data.sources.layout
    return bool(data.study.outcome.from_ or layout.outcome_cohort or layout.outcome_sources)


def outcome_records(data: Data, *, by_day: bool = False) -> OutcomeRecords:
    """With `by_day`, a layout's records go by their dates, which spares reading their times of day."""
    spec, layout = data.study.outcome, data.sources.layout
    chosen: list[tuple[Records, str]]
    if spec.from_:
        named = _source(data, spec.from_)
        name, chosen = spec.from_, [(named, named.where(spec.where, "outcome.where"))]
    elif cohort := layout.outcome_cohort:
        name, chosen = cohort.name, [(as_records(data, cohort), "TRUE")]
    else:
        name, concepts = "the target concepts", _targets_and_descendants(data)
        sources = [_source(data, source) for source in layout.outcome_sources]
        sources = [one.without_datetime_twin() if by_day else one for one in sources]
        chosen = [(one, is_among(one.table, one.columns["concept"], concepts)) for one in sources]
    queries: dict[Engine, list[str]] = {}
    for records, condition in chosen:
        if not records.entity:
            raise InputError(
                f"{records.name} holds the outcomes, and has no column for the entity."
            )
        time = records.time()
        queries.setdefault(records.engine, []).append(f"""
            SELECT outcome_entity, {time.wall} AS outcome_time, CAST({time.width} AS BIGINT) AS outcome_width
            FROM (SELECT {records.entity.text} AS outcome_entity, {select_list(*records.selected())}
                FROM {records.table.sql} WHERE {condition})""")
    relations = {engine: f"({' UNION ALL '.join(some)})" for engine, some in queries.items()}
    first, *others = (records.time() for records, _ in chosen)
    width = first.width
    if isinstance(width, WidthByRow) or any(other.width != width for other in others):
        width = WidthByRow("outcome_width")
    on_the_wall = replace(first, absolute=False, stored_wall=None, or_instant=None)
    time = replace(on_the_wall, at="outcome_time", width=width)
    return OutcomeRecords(name, tuple(records for records, _ in chosen), time, relations)


@once
def outcomes_by_row(data: Data) -> tuple[str, Time]:
    """`labels.outcomes` in the examples' engine, and the clock of its times."""
    if source := data.study.outcome.from_:
        events = data.events(source)
        query = f"SELECT * FROM {outcomes(data, events.each_example())}"
        return data.engine.bring(events.engine, query), events.time()
    found = outcome_records(data, by_day=data.examples.moment.width == WHOLE_DAY)
    parts = []
    for engine, records in found.relations.items():
        query = summary_of_outcomes(
            data,
            engine,
            found.time,
            records,
            examples_in(data, engine),
            "ON outcome_entity = entity",
        )
        parts.append(f"SELECT * FROM {data.engine.bring(engine, f'SELECT * FROM {query}')}")
    merged = f"""(
        SELECT row_no, bool_or(earlier) AS earlier, bool_or(at_moment) AS at_moment, bool_or(undated) AS undated,
            MIN(first_within) AS first_within, MAX(last_within) AS last_within
        FROM ({" UNION ALL ".join(parts)}) GROUP BY row_no)"""
    return merged, found.time


def as_records(data: Data, unlisted: Unlisted) -> Records:
    study = data.study.model_copy(update={"events": {unlisted.name: unlisted.spec}})
    return Records(unlisted.table, study, unlisted.name)


def examples_in(data: Data, engine: Engine) -> str:
    """`row_no`, `entity` and the moment in `engine`. If a source has them there, they are not sent again."""
    for name, spec in data.study.events.items():
        if not spec.link and data.sources.events(name).engine is engine:
            return data.events(name).each_example()
    moment = select_list(*data.examples.moment.stored("moment")[0])
    return engine.bring(data.engine, f"SELECT row_no, entity, {moment} FROM {data.examples.core}")


def _source(data: Data, name: str) -> Records:
    """On its own, since `build` may ask before there are any examples."""
    return Records(data.sources.events(name), data.study, name, data.sources)


def _targets_and_descendants(data: Data) -> set[str]:
    targets, hierarchy = data.study.target_concepts, data.sources.hierarchy
    return {*targets, *(hierarchy.below(targets) if hierarchy else ())}
