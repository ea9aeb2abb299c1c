"""What the labels of a split mean, in the spellings that people use."""

import re
from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

from knowable.errors import InputError


class Role(IntEnum):
    """In the order of the sides."""

    TRAIN = 0
    FOLD = 1
    VALIDATION = 2
    TEST = 3
    EXTERNAL = 4
    EXCLUDED = 5


class Meaning(NamedTuple):
    """Labels with one meaning are one side. Sorted, the meanings give the order of the sides."""

    role: Role
    number: int = 0
    """Of a fold."""
    words: tuple[str, ...] = ()
    """What tells an external set from the others."""


_SPELLINGS = {
    Role.TRAIN: "train training trn tr learn learning development derivation -1",
    Role.VALIDATION: "validation valid val validate dev tuning tune calibration",
    Role.TEST: "test testing tst te holdout heldout eval evaluation",
    Role.EXCLUDED: "excluded exclude",
}
_ROLE_OF = {word: role for role, words in _SPELLINGS.items() for word in words.split()}
_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# `external_train` is borrowed data that a model learns from, and `non_external` the study's own.
_NO_TEST_SET = {"train", "training", "excluded", "exclude", "non", "not", "no"}


def meanings(labels: Collection[str], column: str | None) -> dict[str, Meaning | None]:
    """What each label of the `column` with that name means, or None if it is no side."""
    if column and (answers := _yes_or_no(column, labels)):
        return answers
    found = {label: _meaning(label) for label in labels}
    roles = {meaning.role for meaning in found.values() if meaning}
    if Role.EXTERNAL in roles:
        # Beside external sets, `internal` is the study's own test set, unless nothing else trains.
        role = Role.TEST if roles & {Role.TRAIN, Role.FOLD} else Role.TRAIN
        found |= {label: Meaning(role) for label in labels if _squeezed(label) == "internal"}
    return found


def is_side(label: str) -> bool:
    return _meaning(label) is not None


def not_a_side(label: str, place: str) -> InputError:
    return InputError(
        f"{place}: {label!r} is not a side of a split. Use train, validation, test, excluded, "
        "fold numbers, or external and external_NAME for further test sets."
    )


def side_name(meaning: Meaning, label: str) -> str:
    """The usual name of a side. An external set keeps the `label` that the user gave it."""
    if meaning.words:
        return label
    return f"fold {meaning.number}" if meaning.role is Role.FOLD else meaning.role.name.lower()


def _meaning(label: str) -> Meaning | None:
    word = label if label == "-1" else _squeezed(label)
    own = word.removeprefix("internal").removesuffix("internal")
    if (role := _ROLE_OF.get(own, _ROLE_OF.get(own.removeprefix("int")))) is not None:
        return Meaning(role)
    if fold := re.fullmatch(r"(?:fold|cv|k)?([0-9]{1,9})", word):
        return Meaning(Role.FOLD, int(fold[1]))
    words = _words(label)
    if "external" in words and _NO_TEST_SET.isdisjoint(words):
        return Meaning(Role.EXTERNAL, words=words)
    return None


def _squeezed(label: str) -> str:
    return re.sub(r"[\s_-]+", "", label.casefold()).removesuffix("set").removesuffix("cohort")


def _words(label: str) -> tuple[str, ...]:
    """`Ext-1`, `external_1` and `External1` have the same words."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", label).casefold()
    spaced = re.sub(r"^(external(?!ly)|ext(?=test|val))", r"\1 ", spaced)
    words = re.findall(r"\d+|[^\s\d_-]+", spaced)
    return tuple("external" if word == "ext" else word for word in words)


def _yes_or_no(name: str, labels: Collection[str]) -> dict[str, Meaning | None]:
    """The sides that the values of a flag such as `is_train` stand for."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall("[a-z]+", spaced.replace("_out", "out"))
    roles = {_ROLE_OF[word] for word in words if word in _ROLE_OF}
    if "external" in words and _NO_TEST_SET.isdisjoint(words):
        roles = {Role.EXTERNAL}
    answers = {label: _ANSWERS.get(label.lower()) for label in labels}
    if len(roles) != 1 or None in answers.values():
        return {}
    yes = roles.pop()
    no = Role.TEST if yes is Role.TRAIN else Role.TRAIN
    return {label: Meaning(yes if answer else no) for label, answer in answers.items()}
