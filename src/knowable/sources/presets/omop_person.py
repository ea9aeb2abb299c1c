"""OMOP's `person` table as a source with one record for each person, at birth."""

from contextlib import suppress
from dataclasses import replace

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.study.durations import DAY
from knowable.tables.ages import day_number
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import Scale, settle_time

BIRTH = "birth_date"
# The location, the provider and the care site are left out, since each is only the latest value.
_FACTS = (
    "person_id",
    "year_of_birth",
    *(
        f"{fact}_{form}"
        for fact in ("gender", "race", "ethnicity")
        for form in ("concept_id", "source_value")
    ),
)


def as_records(person: Table, periods: Table | None, zone: str | None) -> Table | None:
    """The facts that never change, and `birth_date`. `periods` is `observation_period`."""
    if not (identifier := person.find("person_id")):
        return None
    rows, births = person.sql, []
    if stamp := _day_of(person, "birth_datetime", zone):
        births.append(stamp)
    if year := _whole_number(person, "year_of_birth", 9999):
        month = _whole_number(person, "month_of_birth", 12)
        day = _whole_number(person, "day_of_birth", 31)
        # OHDSI's convention: the first of the month with no day, and 15 June with no month.
        if month:
            births.append(_day_from_parts(year, month, f"COALESCE({day or 1}, 1)"))
        midyear = _day_from_parts(year, "6", "15")
        if periods and (starts := _first_observed(periods, zone)):
            # Someone who was observed earlier in that year had been born by then.
            rows += f" LEFT JOIN ({starts}) ON observed = {settle_id(person, identifier).text}"
            in_that_year = f"first_day BETWEEN {_day_from_parts(year, '1', '1')} AND {midyear}"
            births.append(f"CASE WHEN {in_that_year} THEN first_day END")
        births.append(midyear)
    if not births:
        return None
    kept = [column for name in _FACTS if (column := person.find(name))]
    selected = ", ".join(f"{column.sql} AS c{place}" for place, column in enumerate(kept))
    columns = [replace(column, sql=f"c{place}") for place, column in enumerate(kept)]
    birth = Column(BIRTH, f"c{len(kept)}", Kind.DATE)
    born = f"date_of(COALESCE({', '.join(births)})) AS {birth.sql}"
    # A join may shuffle the rows, and a file's rows are known by their order.
    order = " ORDER BY c0" if person.engine.keeps_order else ""
    records = person.engine.keep(f"SELECT {selected}, {born} FROM {rows}{order}")
    return replace(person, sql=records, columns=(*columns, birth))


def _first_observed(periods: Table, zone: str | None) -> str | None:
    start = _day_of(periods, "observation_period_start_date", zone)
    if not (start and (person := periods.find("person_id"))):
        return None
    return f"""SELECT {settle_id(periods, person).text} AS observed, MIN({start}) AS first_day
        FROM {periods.sql} GROUP BY 1"""


def _day_of(table: Table, name: str, zone: str | None) -> str | None:
    """SQL for the day, counted from 1970. A column that holds no dates must not stop an audit."""
    if column := table.find(name):
        with suppress(InputError):
            time = settle_time(table, column, zone, midnight_is_date=True)
            if time.scale is Scale.CALENDAR:
                return day_number(time)
    return None


def _whole_number(table: Table, name: str, largest: int) -> str | None:
    """SQL for the column where it is from 1 to `largest`. Sites write 0 or 99 for an unknown part."""
    if not (column := table.find(name)):
        return None
    identifier = settle_id(table, column)
    number = identifier.sql if identifier.integer else f"TRY_CAST({identifier.sql} AS BIGINT)"
    return f"(CASE WHEN {number} BETWEEN 1 AND {largest} THEN {number} END)"


def _day_from_parts(year: str, month: str, day: str) -> str:
    months = f"CAST(({year} - 1970) * 12 + {month} - 1 AS INTEGER)"
    return f"(CAST(months_later(CAST(0 AS BIGINT), {months}) / {DAY} AS BIGINT) + {day} - 1)"
