"""Which cell values are categories that a report may name, and which may be one person's.

A value is taken to be a person's unless something shows that it is not.
"""

import re
from collections.abc import Collection

from knowable.engines import Column, literal
from knowable.study import Study
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.words import tokens, word_set

# With no entity to count, only a column of so few values is plainly a category and not a list of people.
_MOST_LEVELS = 6
# The smallest group that disclosure rules commonly let be named, and All of Us's own.
_FEWEST_SHARING, _FEWEST_SHARING_ALL_OF_US = 5, 21
_PERSON_WORDS = word_set(
    "account address agent author birth buyer cardholder caller client clinician contact customer "
    "dob doctor driver email employee firstname fullname guest iban ip lastname login mail member "
    "mobile mrn nurse operator owner participant passport patient person phone physician provider "
    "seller speaker ssn student subject surgeon surname tel telephone user username who"
)
# `customer_type` and `test_name` are kinds of thing, though `customer` and `name` are people.
_KIND_WORDS = word_set(
    "category class code concept condition diagnosis drug event group item kind lab measurement "
    "medication plan procedure product segment source specialty status test tier type unit"
)
_ADDRESS_OR_NUMBER = re.compile(r"\S@\S|://|(\d[ ().-]{0,2}){9}")


def names_people(column: Column) -> bool:
    words = set(tokens(column.name))
    return bool(words & {*_PERSON_WORDS, "name", "id"}) and not words & _KIND_WORDS


def is_category(study: Study, examples: Examples, column: Column, value: str, rows: str) -> bool:
    """Whether `value` of a column of the examples may be named. `rows` is SQL for the rows with it."""
    identifying = {*examples.key, *(unit.column for unit in examples.units)}
    if column in identifying or names_people(column) or _ADDRESS_OR_NUMBER.search(value):
        return False
    levels, entities, count = examples.engine.row(f"""
        SELECT COUNT(DISTINCT {examples.content(column)}), COUNT(DISTINCT CASE WHEN {rows} THEN entity END),
            COUNT(CASE WHEN {rows} THEN 1 END)
        FROM {examples.rows}""")
    fewest = _FEWEST_SHARING_ALL_OF_US if study.private else _FEWEST_SHARING
    # An entity with one row each, such as an order, does not show that its rows are different people.
    if examples.entity and examples.entity_count != examples.count:
        return bool(entities >= fewest)
    return bool(count >= fewest and (levels <= _MOST_LEVELS or value == "0"))


def kinds_of_record(events: Events, column: Column, values: Collection[str]) -> set[str]:
    """Those `values` of a source's column that may be named, since several entities share them."""
    owner = events.entity.sql if events.entity else events.owners[0][0]
    plain = [value for value in values if not _ADDRESS_OR_NUMBER.search(value)]
    if not plain or events.identifies(column) or names_people(column):
        return set()
    text = events.table.text(column, category=True)
    fewest = _FEWEST_SHARING_ALL_OF_US if events.private else _FEWEST_SHARING
    shared = events.engine.rows(f"""
        SELECT kind FROM (SELECT {text} AS kind, {owner} AS whose FROM {events.table.sql})
        WHERE kind IN ({", ".join(map(literal, plain))})
        GROUP BY kind HAVING COUNT(DISTINCT whose) >= {fewest}""")
    return {value for (value,) in shared}
