"""Which class of a yes-or-no target is the positive one. Checks, models and scores all ask here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from knowable.engines import Column, Kind, double, literal
from knowable.errors import InputError, suggest
from knowable.tables.data import Data, once
from knowable.tables.label_codings import (
    MOST_SPELLINGS,
    NO,
    YES,
    coded_in_several_ways,
    pairs_by_place,
    yes_and_no,
)
from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens, word_set

_NEGATIONS = {"no", "not", "non", "never", "without"}
# What people commonly call an outcome, and its absence.
_EVENTS = word_set(
    "abnormal admitted attrited bad canceled cancelled case churn churned converted dead death "
    "deceased default defaulted died event expired fail failed failure fraud left malignant "
    "readmitted recurred relapse relapsed sick spam"
)
_NON_EVENTS = word_set(
    "active alive benign censored control good ham healthy living none normal ok paid retained "
    "ongoing stayed survive survived survives surviving survivor survivors"
)
# In the name of an event's column, these leave open whether 1 is the event. Tables that call it
# `censor` or `cens` are coded in both ways.
_PERHAPS_REVERSED = word_set("cens cnsr censor censoring free")
# A label with more numbers than this is a quantity, which `positive` for other labels leaves alone.
_MOST_NUMBERED_CLASSES = 10
_TRUTHS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_NAME_THE_EVENT = (
    "Name the value that means the event happened, with --positive (examples.positive)."
)


class Basis(Enum):
    """What made the class positive."""

    STATED = auto()
    """The study, a word for yes or no, or the greater of two numbers."""
    WORDING = auto()
    """A word that usually names an outcome, or its absence."""
    RARITY = auto()
    """Nothing but that outcomes are usually the rarer class."""


@dataclass(frozen=True)
class Positive:
    sql: str
    """Over the examples' table: whether the outcome happened. NULL where there is no label."""
    basis: Basis
    surely_the_outcome: bool = True
    """Whether it is the class in which something happened. That of `survived` = 1 may not be."""


def is_positive(data: Data) -> str | None:
    """SQL for: the outcome happened. None unless the target is a yes or no."""
    positive = positive_class(data)
    return positive.sql if positive else None


def positive_class(data: Data) -> Positive | None:
    """Of the first target, or of a survival target's event."""
    target = data.examples.target
    return positive_of(data, target) if target else None


@once
def positive_of(data: Data, target: Column) -> Positive | None:
    declared = declared_positive(data, target)
    if joined := _over_several_codings(data, target, declared):
        return joined
    if declared is not None:
        return _declared(data, target, str(declared).strip())
    if data.examples.follow_up:
        return _event(data, target)
    if data.examples.spec.task == "regression":
        return None
    label, classes = _label(data, target), _commonest_classes(data, target)
    if len(classes) > 2:
        return None
    chosen, basis = _choose(classes)
    named_for_absence = basis is Basis.STATED and _leaning(target.name, Basis.WORDING) < 0
    sure = basis is not Basis.RARITY and not named_for_absence
    return Positive(_equals(label, chosen), basis, sure)


def _over_several_codings(
    data: Data, target: Column, declared: bool | str | None
) -> Positive | None:
    """`Y`, `Yes` and 1 are one class. Other mixtures, such as 0 and 1 beside 1 and 2, are refused."""
    if data.examples.spec.task == "regression":
        return None
    label, classes = _label(data, target), _commonest_classes(data, target)
    if not 2 < len(classes) <= MOST_SPELLINGS:
        return None
    if spellings := yes_and_no(classes):
        yes, no = spellings
        if declared is None:
            _refuse_if_reversible(data, target)
            is_sure = _leaning(target.name, Basis.WORDING) >= 0
            return Positive(_is_among(label, yes), Basis.STATED, is_sure)
        if (found := _find(str(declared).strip(), classes)) is not None:
            return Positive(_is_among(label, yes if found in yes else no), Basis.STATED)
    elif data.examples.spec.task is None and (by_place := pairs_by_place(data, label)):
        place, pairs = by_place
        if all(map(_is_a_coding, pairs)):
            spelled = [" and ".join(map(_spelled, pair)) for pair in pairs]
            raise coded_in_several_ways(target, place, spelled)
    return None


def _is_a_coding(pair: Sequence[str | float]) -> bool:
    """Whether two classes are a usual way to write a yes or no."""
    spelled = {_spelled(value) for value in pair}
    if spelled in ({"0", "1"}, {"1", "2"}, {"-1", "1"}):
        return True
    return all(isinstance(one, str) for one in pair) and _choose(pair)[1] is not Basis.RARITY


def _is_among(label: str, spellings: Sequence[str]) -> str:
    return f"({label} IN ({', '.join(map(literal, spellings))}))"


def declared_positive(data: Data, target: Column) -> bool | str | None:
    """The study's `positive`. Of several targets, it holds for those that have such a class."""
    targets, declared = data.examples.targets, data.examples.spec.positive
    if declared is None or len(targets) < 2:
        return declared
    having = _having_the_positive(data)
    # If none has it, it is a slip, and the search for it in this one will say so.
    return declared if target in having or not having else None


@once
def _having_the_positive(data: Data) -> list[Column]:
    written, having = str(data.examples.spec.positive).strip(), []
    for target in data.examples.targets:
        classes = _classes(data, _label(data, target))
        is_quantity = data.examples.number(target) and len(classes) > _MOST_NUMBERED_CLASSES
        if not is_quantity and _find(written, classes) is not None:
            having.append(target)
    return having


def _event(data: Data, target: Column) -> Positive:
    """A survival target that is read backwards gives a wrong result, so its event is never guessed."""
    label, name = _label(data, target), target.name
    classes = _commonest_classes(data, target)
    if len(classes) > _MOST_NUMBERED_CLASSES:
        raise InputError(
            f"The event {name!r} has many different values, and should only say whether the event "
            "was seen. Give the event as --target, and the time as --follow-up."
        )
    if len(classes) > 2:
        raise InputError(
            f"The event {name!r} has {len(classes)} different values. {_NAME_THE_EVENT} "
            "The others then count as censored."
        )
    chosen, basis = _choose(classes)
    is_worded = bool(set(tokens(str(chosen))) & _EVENTS)
    if classes and basis is Basis.STATED and not is_worded:
        _refuse_if_reversible(data, target)
    if basis is Basis.RARITY:
        raise InputError(f"Nothing says which value of {name!r} is the event. {_NAME_THE_EVENT}")
    return Positive(_equals(label, chosen), basis)


def _refuse_if_reversible(data: Data, target: Column) -> None:
    """Raise for a survival target's event whose name leaves open what a yes means."""
    name = target.name
    words, leaning = set(tokens(name)), _leaning(name, Basis.WORDING)
    is_of_lasting = name in WORDS["lasting"] and leaning <= 0
    if data.examples.follow_up and (leaning < 0 or is_of_lasting or words & _PERHAPS_REVERSED):
        raise InputError(
            f"By its name, {name!r} may mark the rows in which the event was not seen. {_NAME_THE_EVENT} "
            "That is --positive 0 if 1 means censored, and --positive 1 if it means the event."
        )


def _label(data: Data, target: Column, *, fold_case: bool = True) -> str:
    """SQL under which 1 and 1.0 are one class, and so are Yes and yes."""
    if number := data.examples.number(target):
        return f"CAST({number} AS DOUBLE)"
    text = data.examples.table.text(target, category=True)
    return f"lower({text})" if fold_case or target.kind is Kind.BOOLEAN else text


def _classes(data: Data, label: str, limit: str = "") -> list[str | float]:
    """The commonest first."""
    rows = data.engine.rows(f"""
        SELECT class, COUNT(*) FROM (SELECT {label} AS class FROM {data.examples.table.sql})
        WHERE class IS NOT NULL GROUP BY class ORDER BY 2 DESC, 1 {limit}""")
    return [value for value, _ in rows]


@once
def _commonest_classes(data: Data, target: Column) -> list[str | float]:
    """Enough of them to show that there are too many for a yes or no, or for an event."""
    most = max(MOST_SPELLINGS, _MOST_NUMBERED_CLASSES)
    return _classes(data, _label(data, target), f"LIMIT {most + 1}")


def _equals(label: str, value: str | float | None) -> str:
    if value is None:
        return f"({label} <> {label})"
    written = literal(value) if isinstance(value, str) else double(value)
    return f"({label} = {written})"


def _declared(data: Data, target: Column, written: str) -> Positive:
    label = _label(data, target)
    classes = _classes(data, label)
    if (found := _find(written, classes)) is not None or not classes:
        return Positive(_equals(label, found), Basis.STATED)
    as_written = map(_spelled, _classes(data, _label(data, target, fold_case=False)))
    raise InputError(
        f"The target {target.name!r} never has the positive value {written!r}. "
        + suggest(written, as_written)
    )


def _find(written: str, classes: Sequence[str | float]) -> str | float | None:
    by_spelling, folded = {_spelled(value): value for value in classes}, written.lower()
    spellings = (folded, folded.removesuffix(".0"), _TRUTHS.get(folded))
    return next((by_spelling[one] for one in spellings if one in by_spelling), None)


def _spelled(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _choose(classes: Sequence[str | float]) -> tuple[str | float | None, Basis]:
    """The positive one of up to two classes, or None if all rows are negative."""
    numbers = [value for value in classes if not isinstance(value, str)]
    if len(numbers) == len(classes):
        only_negatives = len(numbers) < 2 and all(number <= 0 for number in numbers)
        return (None if only_negatives else max(numbers)), Basis.STATED
    words = [str(value) for value in classes]
    for basis in (Basis.STATED, Basis.WORDING):
        leanings = {word: _leaning(word, basis) for word in words}
        if len(words) == 1 and leanings[words[0]]:
            return (words[0] if leanings[words[0]] > 0 else None), basis
        if len(set(leanings.values())) == 2:
            return max(words, key=leanings.__getitem__), basis
    return (words[1] if len(words) == 2 else None), Basis.RARITY


def reads_backwards(of_zero: str, of_one: str) -> bool:
    """Whether the labels of the codes 0 and 1 say that 0 is the outcome, as in 0 = Yes and 1 = No."""
    for basis in (Basis.STATED, Basis.WORDING):
        zero, one = (_leaning(label.strip().lower(), basis) for label in (of_zero, of_one))
        if zero != one:
            return zero > one
    return False


def _leaning(label: str, basis: Basis) -> int:
    """1 if the label says that the outcome happened, -1 if that it did not, and otherwise 0."""
    if basis is Basis.STATED:
        return (label in YES) - (label in NO)
    # cBioPortal writes its classes as 1:DECEASED and 0:LIVING.
    if coded := re.match(r"([01]) ?:", label):
        return 1 if coded[1] == "1" else -1
    words = set(tokens(label))
    event = bool(words & _EVENTS) - bool(words & _NON_EVENTS)
    if words & _NEGATIONS:
        # "Not paid" is an outcome, and "not readmitted" is none.
        return 1 if event < 0 else -1
    return event
