"""The sets of codes that a researcher can name in one go."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from knowable.tables.words import tokens

from .diagnoses import meaning_of

# Shorter words, such as "of" and "mg", say nothing of what a code means.
_SHORTEST_WORD = 4


@dataclass(frozen=True)
class Group:
    """One code, those with a prefix, a concept with its descendants, or those that hold a word."""

    codes: tuple[int, ...]
    """Positions among the column's labels."""
    prefix: str | None = None
    ancestor: str | None = None
    words: frozenset[str] = frozenset()
    """Those of its label and its description, which a feature's name may share."""


def groups_of(
    labels: Sequence[str],
    ancestry: Iterable[tuple[str, str]],
    descriptions: Mapping[str, str],
    column: str,
    *,
    is_text: bool,
) -> list[Group]:
    """`labels` are sorted. Of groups with the same codes, the one that is plainest to say is kept."""

    def words_of(label: str) -> frozenset[str]:
        return stems(f"{label} {descriptions.get(label) or meaning_of(label, column)}")

    singles = [Group((place,), words=words_of(label)) for place, label in enumerate(labels)]
    places = {label: place for place, label in enumerate(labels)}
    below: dict[str, set[int]] = defaultdict(set)
    for ancestor, concept in ancestry:
        below[ancestor] |= {places[label] for label in (concept, ancestor) if label in places}
    # An ancestor that is a code itself is the nearest one that its descendants can have.
    ancestors = sorted(below, key=lambda one: (one not in places, one not in descriptions, one))
    nearest: dict[tuple[int, ...], str] = {}
    for ancestor in ancestors:
        nearest.setdefault(tuple(sorted(below[ancestor])), ancestor)
    families = [Group(codes, ancestor=a, words=words_of(a)) for codes, a in nearest.items()]
    prefixed = _by_prefix(labels, words_of) if is_text else ()
    distinct: dict[tuple[int, ...], Group] = {}
    for group in (*singles, *families, *prefixed, *_by_word(singles)):
        kept = distinct.setdefault(group.codes, group)
        if not group.words <= kept.words:
            distinct[group.codes] = replace(kept, words=kept.words | group.words)
    return list(distinct.values())


def stems(text: str) -> frozenset[str]:
    """Its words, with plurals as singulars."""
    return frozenset(word.removesuffix("s") for word in tokens(text)) - {""}


def _by_prefix(labels: Sequence[str], words_of: Callable[[str], frozenset[str]]) -> Iterator[Group]:
    """A group wherever the sorted labels branch, so there are fewer groups than labels."""
    waiting = [list(range(len(labels)))]
    while waiting:
        places = waiting.pop()
        if len(places) < 2:
            continue
        pairs = zip(labels[places[0]], labels[places[-1]], strict=False)
        prefix = "".join(letter for letter, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if prefix.strip():
            yield Group(tuple(places), prefix=prefix, words=words_of(prefix))
        longer = len(prefix) + 1
        starts = [labels[place][:longer] for place in places]
        for _, branch in groupby(zip(starts, places, strict=True), key=lambda pair: pair[0]):
            waiting.append([place for _, place in branch])


def _by_word(singles: Sequence[Group]) -> Iterator[Group]:
    holding: dict[str, list[int]] = defaultdict(list)
    for single in singles:
        for word in single.words:
            holding[word] += single.codes
    for word in sorted(holding):
        if len(word) >= _SHORTEST_WORD:
            yield Group(tuple(holding[word]), words=frozenset([word]))
