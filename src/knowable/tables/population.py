"""Who gets an example, and when: one for each event, each episode, or each date of a schedule."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from knowable.engines import Column, Kind, select_list
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.study import Study
from knowable.study.durations import DAY, micros
from knowable.study.recipes import WEEKDAYS
from knowable.tables.boundary import TimeComparison, including_moment
from knowable.tables.identifiers import settle_id
from knowable.tables.records import Records
from knowable.tables.times import INSTANT, WHOLE_DAY, Scale, Time, fixed_time, start_of_day

# Entities times moments. A schedule past this is likelier a stray date than a cohort, and could fill the disk.
MOST_CANDIDATES = 200_000_000
_EPOCH = datetime(1970, 1, 1)


@dataclass
class Candidates:
    """A relation of `entity`, the moment, `episode` and the carried columns, and how it shrank."""

    sql: str
    moment: Time
    carried: list[Column]
    episodes: bool
    features: list[Column]
    """Those of `carried` that a model will read, and so must have been available."""
    attrition: list[tuple[Text, int]] = field(default_factory=list)

    def count_step(self, records: Records, says: str, rows: str | None = None) -> None:
        """Add to the attrition how many `rows` there are, by default as it now stands."""
        count = records.engine.count(rows or self.sql)
        self.attrition.append((Text(says, source=Name(records.name)), count))


def members(study: Study, records: Records) -> Candidates:
    """The records that `[population]` chooses, each with its own time as the moment."""
    spec, entity = study.population, records.entity
    assert spec
    if not entity:
        raise InputError("knowable build needs examples.entity.")
    time = records.time()
    if time.scale is not Scale.CALENDAR:
        raise InputError(f"{time.place} holds {time.scale.value}, and [population] needs dates.")
    ends = ["end"] if "end" in records.columns else []
    selected = select_list(f"{entity.sql} AS entity", *records.selected(*ends))
    rows = f"(SELECT *, {selected} FROM {records.table.sql}"
    rows += f" WHERE {records.where(spec.where, 'population.where')})"
    dated = f"(SELECT * FROM {rows} WHERE entity IS NOT NULL AND {time.at} IS NOT NULL)"
    chosen = Candidates(dated, time, [], episodes=False, features=[])
    chosen.count_step(records, "Records in {source}", records.table.sql)
    if spec.where:
        chosen.count_step(records, "that meet population.where", rows)
    chosen.count_step(records, "with an entity and a time")
    return chosen


def candidates(
    study: Study, records: Records, carried: list[Column], features: list[Column]
) -> Candidates:
    """`carried` are columns of the source that each example takes from its event, `features` among them."""
    spec, engine, cohort = study.population, records.engine, members(study, records)
    assert spec
    grain, dated = study.examples.grain or _implied_grain(study), cohort.sql
    cohort.carried = [] if grain == "snapshot" else carried
    cohort.episodes, cohort.features = grain == "episode", features
    set_moments = {"event": _events, "episode": _episodes, "snapshot": _snapshots}[grain]
    says = set_moments(study, records, cohort)
    cohort.sql = engine.keep(cohort.sql)
    cohort.count_step(records, says)
    if grain != "snapshot" and (spec.start or spec.end):
        cohort.sql = f"(SELECT * FROM {cohort.sql} WHERE {within_dates(study, cohort.moment)})"
        cohort.count_step(records, "between population.start and population.end")
    if grain == "snapshot" or spec.active_within is not None:
        cohort.sql = engine.keep(active(study, records, cohort, dated))
        within = "" if spec.active_within is None else ", within population.active_within"
        cohort.count_step(records, "with a record in {source} by then" + within)
    return cohort


def within_dates(study: Study, moment: Time) -> str:
    """SQL for: the moment lies between `population.start` and `population.end`."""
    spec, outside = study.population, []
    assert spec
    if spec.start:
        outside.append(TimeComparison(moment, fixed_time(spec.start, moment)).before)
    if spec.end:
        outside.append(TimeComparison(moment, fixed_time(spec.end, moment)).after)
    return f"NOT ({' OR '.join(outside)})" if outside else "TRUE"


def _implied_grain(study: Study) -> str:
    assert study.population
    if study.population.every:
        return "snapshot"
    return "episode" if study.population.episode_gap or study.examples.episode else "event"


def _as_available(records: Records, cohort: Candidates, moment: Time) -> list[str]:
    """What to select for the carried columns. A feature is empty if its record came after the moment."""
    delays = records.stamps if records.lag else records.stamps[1:]
    # The record makes the moment, so it may be known at the moment itself.
    boundary = including_moment(records.boundary)
    known = (
        " AND ".join(TimeComparison(stamp, moment).allowed(boundary) for stamp in delays) or "TRUE"
    )
    masked = {c: f"CASE WHEN {known} THEN {c.sql} END AS {c.sql}" for c in cohort.features}
    selected = [masked.get(column, column.sql) for column in cohort.carried]
    return [*selected, f"COALESCE({known}, FALSE) AS in_time"]


def _delayed(study: Study, time: Time) -> Time:
    """The moment that `population.after` lays after the time of an event or an episode."""
    assert study.population
    after = micros(study.population.after) if study.population.after else 0
    if time.width == WHOLE_DAY and after % DAY:
        raise InputError(f"{time.place} holds dates, so population.after must be whole days.")
    return time.plus(after)


def _events(study: Study, records: Records, cohort: Candidates) -> str:
    moment = _delayed(study, records.time())
    stored, cohort.moment = moment.stored("moment")
    keys = [c.sql for c in cohort.carried if c in map(records.table.find, study.examples.key)]
    carried = [column.sql for column in cohort.carried]
    cohort.sql = f"""
        SELECT entity, {select_list(*stored, *_as_available(records, cohort, moment))} FROM {cohort.sql}
        QUALIFY ROW_NUMBER() OVER (PARTITION BY {", ".join(["entity", "record_time", *keys])}
            ORDER BY {", ".join(["entity", *carried])}) = 1"""
    return "Events, counting those that share a key as one"


def _episodes(study: Study, records: Records, cohort: Candidates) -> str:
    spec, time = study.population, records.time()
    assert spec
    end = time
    if "end" in records.columns:
        end = records.time("end")
        TimeComparison(end, time)  # This refuses an end that cannot be compared with the start.
    ended = f"GREATEST({time.at}, {end.at})"
    if spec.episode_gap is not None:
        ordered = f"PARTITION BY entity ORDER BY {time.at}"
        earlier = f"MAX({ended}) OVER ({ordered} RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        opens = f"CASE WHEN COALESCE({time.at} - {earlier} > {micros(spec.episode_gap)}, TRUE) THEN {time.at} END"
        rows = f"""SELECT *, DENSE_RANK() OVER (PARTITION BY entity ORDER BY opened) AS episode
            FROM (SELECT *, MAX(opens) OVER ({ordered}) AS opened
                FROM (SELECT *, {opens} AS opens FROM {cohort.sql}))"""
    elif study.examples.episode:
        name = records.spec.episode or study.examples.episode
        column = records.table.column(name, "examples.episode")
        rows = f"SELECT *, {settle_id(records.table, column).sql} AS episode FROM {cohort.sql}"
    else:
        raise InputError("Episodes need examples.episode, or population.episode_gap to infer them.")
    moment, says = time, f"Episodes, each at its {spec.at}"
    if spec.at == "end" and "end" in records.columns and spec.episode_gap is None:
        # A stay whose last record has no end is still going on.
        rows += f""" QUALIFY FIRST_VALUE({end.at}) OVER (PARTITION BY entity, episode
            ORDER BY {time.at} DESC, {end.at} DESC NULLS LAST) IS NOT NULL"""
        says = "Episodes that have ended, each at its end"
    if spec.at == "end":
        # Nobody knows that an inferred episode is over until its gap has passed.
        width = INSTANT if INSTANT in (time.width, end.width) else time.width
        moment = Time(time.place, time.scale, ended, width, time.absolute, time.zone, time.zoned)
        moment = moment.plus(0 if spec.episode_gap is None else micros(spec.episode_gap))
    moment = _delayed(study, moment)
    stored, cohort.moment = moment.stored("moment")
    carried = [column.sql for column in cohort.carried]
    order = ", ".join([moment.at + (" DESC" if spec.at == "end" else ""), *carried])
    cohort.sql = f"""
        SELECT entity, episode, {select_list(*stored, *_as_available(records, cohort, moment))}
        FROM ({rows}) WHERE episode IS NOT NULL
        QUALIFY ROW_NUMBER() OVER (PARTITION BY entity, episode ORDER BY {order}) = 1"""
    return says


def _snapshots(study: Study, records: Records, cohort: Candidates) -> str:
    import pyarrow as pa

    spec, time, engine = study.population, records.time(), records.engine
    assert spec
    if not spec.every:
        raise InputError('Snapshots need population.every, such as "monday" or "30d".')
    if spec.after:
        raise InputError("A schedule gives the moments itself, so remove population.after.")
    low, high, entities = engine.row(f"""
        SELECT MIN({start_of_day(time.wall)}), MAX({time.wall}), COUNT(DISTINCT entity)
        FROM {cohort.sql}""")
    if not entities:
        raise InputError(
            f"No record of {records.name} has an entity and a time, and meets population.where."
        )
    first = int(fixed_time(spec.start, time).at) if spec.start else low
    last = high
    if spec.end:
        end = fixed_time(spec.end, time)
        last = int(end.at) + (WHOLE_DAY if end.width == WHOLE_DAY else 0)
    moments = _schedule(spec.every, first, last)
    if len(moments) * entities > MOST_CANDIDATES:
        raise InputError(
            f"{len(moments):,} moments for {entities:,} entities are over the limit of "
            f"{MOST_CANDIDATES:,} candidates. Set population.start and population.end."
        )
    dated = study.examples.precision != "instant" and all(at % DAY == 0 for at in moments[:2])
    width = WHOLE_DAY if dated else INSTANT
    cohort.moment = time.on_same_clock("the schedule", "moment", width)
    dates = engine.attach_arrow(pa.table({"moment": pa.array(moments, pa.int64())}))
    everyone = f"(SELECT DISTINCT entity FROM {cohort.sql})"
    cohort.sql = f"SELECT entity, c0 AS moment FROM {everyone}, {dates.sql}"
    return f"Snapshots: each entity at each of {len(moments):,} moments"


def _schedule(every: str | timedelta, first: int, last: int) -> range | list[int]:
    if isinstance(every, timedelta):
        return range(first, last + 1, micros(every))
    # The days start at the first midnight that is not before `first`.
    days = range(-(-first // DAY) * DAY, last + 1, DAY)
    dates = ((day, _EPOCH + timedelta(microseconds=day)) for day in days)
    if every == "month":
        return [day for day, date in dates if date.day == 1]
    return [day for day, date in dates if WEEKDAYS[date.weekday()] == every]


def active(study: Study, records: Records, cohort: Candidates, dated: str) -> str:
    """Eligibility reads only what a feature could, or the cohort would be chosen with hindsight."""
    assert study.population
    known = records.allowed(cohort.moment)
    if (within := study.population.active_within) is not None:
        known += (
            f" AND NOT {TimeComparison(records.time(), cohort.moment).older_than(micros(within))}"
        )
    times = ", ".join(column.name for column in records.selected())
    seen = f"(SELECT DISTINCT entity AS seen, {times} FROM {dated})"
    return f"SELECT * FROM {cohort.sql} SEMI JOIN {seen} ON entity = seen AND {known}"


def as_column(time: Time) -> tuple[str, Kind]:
    """SQL for a time in the type that a file would keep it in."""
    if time.absolute:
        return f"make_timestamptz({time.at})", Kind.ZONED
    stamp = f"make_timestamp({time.at})"
    if time.width == WHOLE_DAY:
        return f"CAST({stamp} AS DATE)", Kind.DATE
    return stamp, Kind.NAIVE
