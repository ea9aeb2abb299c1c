"""Writes out the short forms of `[columns]`: one entry for many columns, and sums of other entries."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import product
from typing import Any

from pydantic import ValidationError

from knowable.errors import suggest
from knowable.study.durations import micros, spell_duration
from knowable.study.recipes import RECIPE_KEYS, ColumnSpec, Term
from knowable.study.values import describe_problem

# The keys of a recipe that may hold several choices.
_VARYING = ("aggregate", "value", "window")
# Half of the columns that a table may have. More is surely a mistake, and slow to find out.
_MOST_COLUMNS = 10_000
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def written_out(columns: Any) -> Any:
    """`[columns]` with an entry for each column, in which every term of a sum has its own recipe."""
    if not isinstance(columns, Mapping):
        return columns
    entries: dict[Any, Any] = {}
    # Many databases and file formats take two names that differ only in case for one.
    taken = {str(name).casefold(): name for name, entry in columns.items() if not _is_family(entry)}
    family_of = {}
    for key, entry in columns.items():
        if not _is_family(entry):
            entries[key] = entry
            continue
        for name, member in _members(str(key), entry):
            if name.casefold() in taken:
                raise ValueError(_clash(name, key, taken[name.casefold()]))
            entries[name], family_of[name], taken[name.casefold()] = member, key, key
    entries = {name: _with_named_terms(name, entry, entries) for name, entry in entries.items()}
    # One mistake in a family is reported once, and not for each of its columns.
    for name, key in family_of.items():
        entries[name] = _validated(entries[name], f"{key!r}, for {name!r}")
    return entries


def _is_family(entry: object) -> bool:
    if not isinstance(entry, Mapping):
        return False
    several = (isinstance(entry.get(key), list | tuple | Mapping) for key in _VARYING)
    return "each" in entry or any(several)


def _members(template: str, entry: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    each, where = entry.get("each", {}), entry.get("where", {})
    if not (isinstance(each, Mapping) and isinstance(where, Mapping)):
        raise ValueError(
            f"in {template!r}, each and where are tables by the source's columns, such as "
            "each = { itemid = { hr = 220045, sbp = 220179 } }"
        )
    if twice := [column for column in each if column in where]:
        raise ValueError(f"{template!r} has {twice[0]!r} in both each and where. Keep one")
    own = {key: entry[key] for key in _VARYING if entry.get(key) is not None}
    if twice := [column for column in each if column in own]:
        raise ValueError(
            f"in {template!r}, {{{twice[0]}}} would stand for both the recipe's {twice[0]} and "
            "the source's column of that name. Give those columns entries of their own"
        )
    choices = {key: _labelled(template, key, given) for key, given in {**each, **own}.items()}
    _check_template(template, choices)
    shared = {key: given for key, given in entry.items() if key != "each"}
    for chosen in product(*choices.values()):
        labels = {key: label for key, (label, _) in zip(choices, chosen, strict=True)}
        values = {key: value for key, (_, value) in zip(choices, chosen, strict=True)}
        member = shared | {key: values[key] for key in own}
        if each:
            member["where"] = {**where, **{column: values[column] for column in each}}
        yield _filled(template, labels), member


def _filled(template: str, labels: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: labels[found[1]], template)


def _labelled(template: str, key: str, given: object) -> list[tuple[str, Any]]:
    """Each choice, after the word that stands for it in a name."""
    if isinstance(given, Mapping):
        choices = [(str(label), choice) for label, choice in given.items()]
    else:
        listed = given if isinstance(given, list | tuple) else [given]
        choices = [(_label(template, key, choice), choice) for choice in listed]
    if not choices:
        raise ValueError(f"{template!r} stands for no column, since its {key} is empty")
    return choices


def _label(template: str, key: str, choice: object) -> str:
    if isinstance(choice, timedelta):
        return spell_duration(micros(choice), exact=True)
    if isinstance(choice, list | tuple | Mapping):
        raise ValueError(
            f"in {template!r}, a set of codes needs a word for its columns' names. "
            f"Write {key} as a table, such as {{ chf = ..., copd = ... }}"
        )
    return str(choice).replace("-", "_") if key == "aggregate" else str(choice)


def _check_template(template: str, choices: Mapping[str, list[tuple[str, Any]]]) -> None:
    used = _PLACEHOLDER.findall(template)
    for name in used:
        if name not in choices:
            known = ", ".join(f"{{{key}}}" for key in choices)
            raise ValueError(f"nothing in {template!r} fills {{{name}}}. It may use {known}")
    for key, labelled in choices.items():
        if len(labelled) > 1 and key not in used:
            raise ValueError(
                f"{template!r} would give several columns one name. Put {{{key}}} in it, "
                f'such as "{template}_{{{key}}}"'
            )
    if (count := math.prod(map(len, choices.values()))) > _MOST_COLUMNS:
        raise ValueError(
            f"{template!r} stands for {count:,} columns. The most is {_MOST_COLUMNS:,}"
        )


def _clash(name: str, key: object, other: object) -> str:
    if key == other:
        return f"{key!r} gives two columns the name {name!r}, capitals aside. Give each choice its own word"
    return f"{key!r} and {other!r} both give a column named {name!r}, capitals aside. Rename one"


def _with_named_terms(name: object, entry: object, entries: Mapping[Any, Any]) -> object:
    """A term that has no recipe of its own takes that of the entry with its name."""
    if not (isinstance(entry, Mapping) and isinstance(entry.get("sum_of"), Mapping)):
        return entry
    terms = {}
    for label, given in entry["sum_of"].items():
        term = {"weight": given} if isinstance(given, int | float) else given
        is_bare = isinstance(term, Mapping) and term.keys().isdisjoint(RECIPE_KEYS)
        # Where the sum gives a whole recipe, a term may be no more than a threshold on it.
        if is_bare and not ("aggregate" in entry and "at_least" in term):
            place = f"the term {label!r} of {name!r}"
            if label not in entries:
                hint = suggest(str(label), [str(other) for other in entries if other != name])
                raise ValueError(f"{place} has no recipe, and is no entry of [columns]. {hint}")
            term = _borrowed(place, term, entry, entries[label])
        terms[label] = term
    return {**entry, "sum_of": terms}


def _borrowed(place: str, term: Mapping[str, Any], total: Mapping[str, Any], entry: object) -> Term:
    is_sum = isinstance(entry, Mapping) and "sum_of" in entry
    if is_sum or not (spec := _validated(entry, place)).from_:
        raise ValueError(f"{place} must name an entry that has from and aggregate")
    if (spec.bin, spec.known) != (total.get("bin", "before"), total.get("known")):
        raise ValueError(f"{place} has another bin or known than the sum. Give them the same")
    recipe = {key: value for key, value in spec.declared().items() if key in RECIPE_KEYS}
    try:
        return Term.model_validate({**recipe, **term})
    except ValidationError as error:
        raise _first_problem(error, place) from None


def _validated(entry: object, place: str) -> ColumnSpec:
    try:
        return ColumnSpec.model_validate(entry)
    except ValidationError as error:
        raise _first_problem(error, place) from None


def _first_problem(error: ValidationError, place: str) -> ValueError:
    return ValueError(f"{place}: {describe_problem(error.errors()[0])}")
