"""What a column's name suggests. A name can strengthen a statistical sign, and is never one itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from knowable.tables.words import tokens, word_set

# The skill (R², or its like for classes) that a column must show alone before its name counts.
# Each is a judgement: lower flags honest columns for their names, and higher misses weak leaks.
# A word such as "outcome" is seldom innocent, so a little skill is enough.
_STRONG = 0.06
# A total is often of the past alone.
_MODERATE = 0.25
# Statuses and counts are usually honest, so the column must explain most of the target.
_WEAK = 0.6


@dataclass(frozen=True)
class Hint:
    suggests: str
    least_skill: float = _STRONG
    """What the column must show alone. More for words that honest columns often have."""

    @property
    def strong(self) -> bool:
        return self.least_skill < _WEAK


PAST = word_set(
    "prior previous prev lag lagged past baseline history hist historical initial before pre ago "
    "yesterday trailing planned scheduled sched expected forecast"
)
AHEAD = word_set("next lead future fwd forward ahead tomorrow")
_STATUS = word_set("status state stage disposition")
_WHEN = word_set("date time datetime timestamp at on dt")
_HINTS = {
    Hint("something that follows the outcome"): word_set(
        "outcome result reason cause final actual post after future next discharge discharged death "
        "died dead deceased expired cancelled canceled cancellation closed resolved resolution refund "
        "refunded recovered recovery recoveries paid settled settlement survival followup termination "
        "terminated exit ended label target prediction predicted pred"
    ),
    Hint("a duration, which is known only once it is over"): word_set(
        "duration los stay elapsed time futime survtime days delay"
    ),
    Hint("a total, which may include what is being predicted", _MODERATE): word_set(
        "total tot cumulative cum lifetime ytd"
    ),
    Hint("a status, which is often overwritten later", _WEAK): _STATUS,
    Hint("a count, which may have kept growing after the moment", _WEAK): word_set(
        "n num number count cnt nb"
    ),
}
_PLAIN = word_set(
    "is has was of in on at to by per the and mean median avg average total num number n count rate "
    "value class type level score index flag log pct percent y x v col var feature"
)
_IDENTIFYING = word_set("id uid uuid guid key pk nbr nr mrn serial index idx rowid row no #")
_SITES = word_set("site hospital center centre clinic institution facility scanner batch")
_CALENDAR = word_set("month mnth year yr week quarter campaign wave period date")
_CATEGORIES = word_set(
    "region country state province county city town district borough zone area neighborhood "
    "neighbourhood zip zipcode postcode postal location territory origin dest destination nationality "
    "category type class kind group segment department dept occupation industry sector language "
    "diagnosis diag icd specialty disposition source age hour hr day weekday season size count"
)
_ENTITIES = word_set(
    "patient person subject participant customer user client member account employee student "
    "animal mouse device machine household speaker player pid mrn firm company author driver"
)


def hint(
    name: str, target: str | None, names: Sequence[str], *, dated: bool = False
) -> Hint | None:
    """What `name` suggests, among the table's other `names`."""
    words = set(tokens(name))
    if words & PAST:
        return None
    if "last" not in words and shares_with_target(name, target, names):
        return Hint("another form of the target")
    if words & _STATUS and words & _WHEN:
        return Hint("the date of a status, which moves when the status does")
    # In a column of dates, "time" is a point and no duration.
    if dated:
        words -= _WHEN
    return next((meaning for meaning, triggers in _HINTS.items() if words & triggers), None)


def shares_with_target(name: str, target: str | None, names: Sequence[str]) -> bool:
    """Whether they have a word in common that most of the other columns lack."""
    shared = (set(tokens(name)) & set(tokens(target or ""))) - _PLAIN
    # The column and the target make two. A word in over a quarter of the names says little.
    most = max(2, len(names) / 4)
    return any(sum(word in tokens(other) for other in names) <= most for word in shared)


def names_identifier(name: str) -> bool:
    words = tokens(name)
    if not words:
        return False
    return words[-1] in _IDENTIFYING or words[0] == "id" or set(words) <= _ENTITIES


def names_entity(name: str) -> bool:
    words = set(tokens(name))
    allowed = _ENTITIES | _IDENTIFYING | {"name", "number", "code"}
    return bool(words & _ENTITIES) and words <= allowed


def names_ratio(name: str) -> bool:
    return bool(set(tokens(name)) & {"per", "ratio", "rate", "share", "pct", "percent"})


def names_site(name: str) -> bool:
    words = set(tokens(name))
    return bool(words & _SITES) and words <= _SITES | _IDENTIFYING | {"name", "code", "study"}


def names_calendar(name: str) -> bool:
    return bool(set(tokens(name)) & _CALENDAR)


def names_category(name: str) -> bool:
    """Whether the values are places, dates or kinds: shared by rows, and yet no entity."""
    return not names_entity(name) and bool(set(tokens(name)) & (_CATEGORIES | _CALENDAR))
