"""A yes-or-no label that the sources of a table wrote in different ways."""

from collections.abc import Collection

from knowable.engines import Column
from knowable.errors import InputError
from knowable.tables.data import Data
from knowable.tables.identifiers import settle_id

Class = str | float

# Each coding's ways to say yes, and to say no.
_CODINGS = (
    ({"yes", "y"}, {"no", "n"}),
    ({"true", "t"}, {"false", "f"}),
    ({"positive", "pos"}, {"negative", "neg"}),
    ({"1", "1.0"}, {"0", "0.0"}),
)
YES = {word for yes, _ in _CODINGS for word in yes}
NO = {word for _, no in _CODINGS for word in no}
MOST_SPELLINGS = len(YES) + len(NO)
# On fewer rows, a place may lack one of three classes by chance.
_FEWEST_ROWS = 20


def yes_and_no(classes: Collection[Class]) -> tuple[list[str], list[str]] | None:
    """The spellings of each, if the classes are nothing but a yes and a no.

    Each coding must have both, since an `n` beside `pos` and `neg` may be a class of its own.
    """
    all_yes: list[str] = []
    all_no: list[str] = []
    for yes, no in _CODINGS:
        says_yes, says_no = sorted(yes.intersection(classes)), sorted(no.intersection(classes))
        if bool(says_yes) != bool(says_no):
            return None
        all_yes += says_yes
        all_no += says_no
    return (all_yes, all_no) if len(all_yes) + len(all_no) == len(classes) else None


def pairs_by_place(data: Data, label: str) -> tuple[str, list[list[Class]]] | None:
    """What divides the rows, and the pairs of classes, if no side or no site has more than a pair.

    `label` is SQL for a target with three classes or more.
    """
    examples = data.examples
    places = {"side of the split": "side_label"} if examples.has_split else {}
    for site in examples.sites:
        places[f"value of {site.name!r}"] = settle_id(examples.table, site).text
    for name, place in places.items():
        found: dict[object, dict[Class, int]] = {}
        for where, value, count in data.engine.rows(f"""
            SELECT place, class, COUNT(*) FROM (SELECT {place} AS place, {label} AS class FROM {examples.rows})
            WHERE class IS NOT NULL GROUP BY place, class"""):
            found.setdefault(where, {})[value] = count
        if any(len(counts) > 2 for counts in found.values()):
            continue
        sizes: dict[frozenset[Class], int] = {}
        for counts in found.values():
            if len(counts) == 2:
                sizes[frozenset(counts)] = sizes.get(frozenset(counts), 0) + sum(counts.values())
        if len(sizes) > 1 and min(sizes.values()) >= _FEWEST_ROWS:
            return name, sorted(sorted(pair) for pair in sizes)
    return None


def coded_in_several_ways(target: Column, place: str, pairs: Collection[str]) -> InputError:
    return InputError(
        f"The target {target.name!r} seems to be coded in several ways: each {place} has only "
        f"{', or only '.join(pairs)}. Give it one coding. If those really are different classes, "
        "say so with --task."
    )
