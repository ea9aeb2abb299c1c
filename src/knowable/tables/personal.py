"""Which cell values are categories that a report may name, and which may be one person's.

A value is taken to be a person's unless something shows that it is not.
"""

import re
from collections.abc import Collection

from knowable.engines import Column, literal
from knowable.study import Study
from knowable.tables.events import Events
from knowable.tables.examples import Examples
from knowable.tables.manifests import lists_images
from knowable.tables.words import tokens, word_set

# With no entity to count, only a column of so few values is plainly a category and not a list of people.
_MOST_LEVELS = 6
# And a rarer value than this may be the diagnosis of one patient with many rows.
_COMMON_SHARE = 0.1
# Each takes two distinct counts, and a table names its people in a few columns at most.
_MOST_OWNERS = 10
# The smallest group that disclosure rules commonly let be named.
_FEWEST_SHARING = 5
# All of Us allows no count of 20 people or fewer.
_FEWEST_SHARING_ALL_OF_US = 21
_PERSON_WORDS = word_set(
    "account address agent author birth buyer cardholder caller client clinician contact customer "
    "dob doctor driver email employee firstname fullname guest iban ip lastname login mail member "
    "mobile mrn nurse operator owner participant passport patient person phone physician provider "
    "seller speaker ssn student subject surgeon surname tel telephone user username who "
    "annotator assessor attending consultant dentist dr examiner gp grader interviewer midwife "
    "observer pharmacist practitioner prescriber rater reader referrer registrar reviewer teacher"
)
# How most specialists are called: a radiologist, an anaesthetist, a technician, a sonographer.
_PROFESSION = re.compile(r"(ologist|iatrist|thetist|scopist|therapist|ician|grapher)s?$")
# `customer_type` and `test_name` are kinds of thing, though `customer` and `name` are people.
_KIND_WORDS = word_set(
    "category class code concept condition diagnosis drug event group item kind lab measurement "
    "medication plan procedure product segment source specialty status test tier type unit"
)
# An email address, a URL, or nine digits, as in a telephone or social security number.
_ADDRESS_OR_NUMBER = re.compile(r"\S@\S|://|(\d[ ().-]{0,2}){9}")
# A name with a title is a person's, whatever its column is called.
_TITLED = re.compile(r"(Dr|Prof|Mr|Mrs|Ms)\.? \w")


def fewest_sharing(*, private: bool) -> int:
    """How many people must share a value for a report to name it."""
    return _FEWEST_SHARING_ALL_OF_US if private else _FEWEST_SHARING


def names_people(column: Column) -> bool:
    words = tokens(column.name)
    # `test_read_by` holds people, though `test` is a kind of thing.
    if list(words[-1:]) == ["by"]:
        return True
    is_named_so = {*words} & {*_PERSON_WORDS, "name", "id"} or any(map(_PROFESSION.search, words))
    return bool(is_named_so) and not {*words} & _KIND_WORDS


def _is_personal(value: str) -> bool:
    return bool(_ADDRESS_OR_NUMBER.search(value) or _TITLED.match(value))


def is_category(study: Study, examples: Examples, column: Column, value: str, rows: str) -> bool:
    """Whether `value` of a column of the examples may be named. `rows` is SQL for the rows with it."""
    # In a table of images, any other value is from a path or a header.
    if lists_images(examples.table) and column not in examples.targets:
        return False
    identifying = {*examples.key, *examples.unit_columns}
    if column in identifying or names_people(column) or _is_personal(value):
        return False
    fewest = fewest_sharing(private=study.private)

    # The person may be a declared unit, or a column that nobody declared.
    people = [other for other in examples.table.columns if other != column and names_people(other)]
    owners = [unit.sql for unit in examples.units] + [other.sql for other in people[:_MOST_OWNERS]]
    marked = f"(SELECT *, {rows} AS has_it FROM {examples.rows})"
    counts = [
        "COUNT(CASE WHEN has_it THEN 1 END)",
        "COUNT(DISTINCT CASE WHEN has_it THEN entity END)",
    ]
    # Whether each owner has enough different values on those rows, or all that it has anywhere.
    counts += [
        f"COUNT(DISTINCT CASE WHEN has_it THEN {owner} END) >= LEAST({fewest}, COUNT(DISTINCT {owner}))"
        for owner in owners
    ]
    with_it, entities, *are_shared = examples.engine.row(
        f"SELECT {', '.join(counts)} FROM {marked}"
    )
    if not all(are_shared):
        return False
    # An entity with one row each, such as an order, does not show that its rows are different people.
    if examples.entity and examples.entity_count != examples.count:
        return bool(entities >= fewest)
    if with_it < max(fewest, _COMMON_SHARE * examples.count):
        return False
    levels = f"COUNT(DISTINCT {examples.content(column)})"
    return value == "0" or bool(examples.table.aggregate(levels) <= _MOST_LEVELS)


def may_name_kind(events: Events, column: Column, value: str, entities: int) -> bool:
    """Whether a code, or the start of one, that so many entities have may be named."""
    fewest = fewest_sharing(private=events.private)
    is_about_people = events.identifies(column) or names_people(column) or _is_personal(value)
    return entities >= fewest and not is_about_people


def kinds_of_record(events: Events, column: Column, values: Collection[str]) -> set[str]:
    """Those `values` of a source's column that may be named, since several entities share them."""
    owner = events.entity.sql if events.entity else events.owners[0][0]
    plain = [value for value in values if not _is_personal(value)]
    if not plain or events.identifies(column) or names_people(column):
        return set()
    text = events.table.text(column, category=True)
    fewest = fewest_sharing(private=events.private)
    shared = events.engine.rows(f"""
        SELECT kind FROM (SELECT {text} AS kind, {owner} AS whose FROM {events.table.sql})
        WHERE kind IN ({", ".join(map(literal, plain))})
        GROUP BY kind HAVING COUNT(DISTINCT whose) >= {fewest}""")
    return {value for (value,) in shared}
