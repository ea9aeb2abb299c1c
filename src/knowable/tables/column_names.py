"""What a column's name suggests. A name can strengthen a statistical sign, and is never one itself."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from knowable.tables.vocabulary import MEANINGS, OCCASIONS, WORDS, Strength
from knowable.tables.waves import is_earlier_value, waves
from knowable.tables.words import tokens, word_set


@dataclass(frozen=True)
class Hint:
    suggests: str
    strength: Strength = Strength.STRONG
    says_late: bool = True
    """Whether the words place the value after the moment, and do not merely allow for that."""

    @property
    def strong(self) -> bool:
        return self.strength > Strength.WEAK


PAST = frozenset(WORDS["past"].entries + WORDS["planned"].entries)
AHEAD = frozenset(WORDS["ahead"].entries)
# Shorter words are found inside others by chance.
_SHORTEST_STEM = 4
# As many letters as `log` or `net` have may be run together with a word.
_LONGEST_AFFIX = 3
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
    target = target or ""
    if names_earlier(name, target, names):
        return None
    hints = [_by_wave(name, target, names), _by_target(name, target, names)]
    hints.append(_by_vocabulary(name, target, dated))
    return max(
        filter(None, hints), key=lambda found: (found.strength, found.says_late), default=None
    )


def names_earlier(name: str, target: str, names: Sequence[str]) -> bool:
    """Whether the name says that the value is from the past, or was set in advance."""
    if name in WORDS["past"] or name in WORDS["planned"] or is_earlier_value(name, target):
        return True
    wave = waves((*names, target))
    if name in wave and target in wave and wave[name] < wave[target]:
        return True
    # Run together with the target's own name, as in `prewage`.
    words = "".join(tokens(name))
    return any(words.removesuffix(word) in PAST for word in tokens(target))


def _by_wave(name: str, target: str, names: Sequence[str]) -> Hint | None:
    wave = waves((*names, target))
    # Where the target has the lowest number, the numbers may count backwards, as lags do.
    if name not in wave or target not in wave or wave[target] == min(wave.values()):
        return None
    if wave[name] > wave[target]:
        return Hint("a later year or visit than the target's", Strength.TELLING)
    # Where the target itself was measured before, the study plainly predicts from that earlier visit.
    has_baseline = any(is_earlier_value(other, target) for other in names)
    strength = Strength.TELLING if has_baseline else Strength.STRONG
    return Hint("the same year or visit as the target's", strength)


def _by_target(name: str, target: str, names: Sequence[str]) -> Hint | None:
    if "last" in tokens(name):
        return None
    if occasion := shared_occasion(name, target):
        return Hint(f"a measure of {occasion}, as the target is")
    # In `home_win` and `loan_default`, the other word only says whose outcome it is.
    kinds = (WORDS["event"], *OCCASIONS.values())
    outcome = [w for w in WORDS["plain"].besides(target) if any(w in kind for kind in kinds)]
    if shared_words(name, " ".join(outcome) or target, names):
        return Hint("another form of the target", says_late=False)
    return None


def _by_vocabulary(name: str, target: str, dated: bool) -> Hint | None:
    if name in WORDS["status"] and name in WORDS["when"]:
        return Hint("the date of a status, which moves when the status does")
    if not dated and tokens(name) in (["time"], ["days"]):
        # With no word for what it is the time of, it is likely to be that of the row's own case.
        name = "duration"
    for meaning in MEANINGS:
        # In a column of dates, "time" is a point and no duration.
        is_a_point = dated and " ".join(WORDS["when"].besides(name)) not in meaning.words
        if name not in meaning.words or (is_a_point and meaning.strength < Strength.TELLING):
            continue
        if target in meaning.unless_target:
            return None
        return Hint(meaning.suggests, meaning.strength, meaning.says_late)
    return None


def shared_occasion(name: str, other: str) -> str | None:
    """What both are measures of, if they are of one occasion, as likes and shares are."""
    shared = (what for what, words in OCCASIONS.items() if other in words and name in words)
    return next(shared, None)


def share_a_heading(name: str, other: str, names: Sequence[str]) -> bool:
    """Whether both begin with the same two words, as the items of one form do, and most `names` do not."""
    heading = tokens(other)[:2]
    if len(heading) < 2 or tokens(name)[:2] != heading or heading[1] in WORDS["plain"]:
        return False
    return sum(tokens(one)[:2] == heading for one in names) <= len(names) / 2


def shared_words(name: str, other: str, names: Sequence[str]) -> list[str]:
    """The words of `name` that `other` has too, and that most of the table's `names` lack."""
    others, counts = WORDS["plain"].besides(other), _word_counts(tuple(names))
    # The two make two. A word in over a quarter of the names says little.
    most = max(2, len(names) / 4)
    return [
        word
        for word in (WORDS["plain"].besides(name) if others else ())
        if counts[word] <= most and any(_same_stem(word, theirs) for theirs in others)
    ]


@lru_cache(maxsize=8)
def _word_counts(names: tuple[str, ...]) -> Counter[str]:
    return Counter(word for name in names for word in set(tokens(name)))


def _same_stem(one: str, other: str) -> bool:
    """Whether they are one word but for a few letters at an end, as `wage` and `logwage` are."""
    short, long = sorted((one, other), key=len)
    if len(short) < _SHORTEST_STEM or len(long) - len(short) > _LONGEST_AFFIX:
        return one == other
    # Each may have an initial of its own. `height` and `weight` show that the rest must be long.
    has_initials = len(short) > 6 and short[1:] == long[1:]
    return long.startswith(short) or long.endswith(short) or has_initials


def names_event(name: str, *, wholly: bool = False) -> bool:
    """Whether it speaks of an outcome that subjects are followed up for, or `wholly` of that."""
    return name in WORDS["event"] and not (wholly and _other_words(name, "event"))


def names_follow_up(name: str, target: str) -> bool:
    """Whether it says that it is a time to the `target`, to another event or to the last contact."""
    return name in WORDS["follow_up"] and _is_only_a_time(name, target)


def names_time(name: str, target: str) -> bool:
    """Whether it is a length of time, and of nothing but the `target` or another event."""
    words = " ".join(tokens(name))
    # The target's name may be run together with the word for time, as in `deathtime`.
    for word in (word for word in tokens(target) if len(word) >= _LONGEST_AFFIX):
        words = words.replace(word, " ")
    return words in WORDS["time"] and _is_only_a_time(words, target)


def _is_only_a_time(name: str, target: str) -> bool:
    return set(_other_words(name, "follow_up", "time", "event")) <= {*tokens(target), "last"}


def _other_words(name: str, *kinds: str) -> list[str]:
    """The words of `name` that are neither plain nor of these kinds in the vocabulary."""
    for kind in (*kinds, "plain"):
        name = " ".join(WORDS[kind].besides(name))
    return name.split()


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
