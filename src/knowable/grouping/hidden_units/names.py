"""What a column's name says of the units that its values might identify."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from knowable.engines import Column
from knowable.tables.column_names import names_category, names_entity, names_identifier, names_site
from knowable.tables.words import tokens, word_set


class Naming(Enum):
    """From the strongest sign of an entity to the weakest."""

    SUBJECT = auto()
    """An individual, such as `patient`, `cow_no` or a bare `id`."""
    CLUSTER = auto()
    """Something that rows are gathered in, such as `school` or `session_id`."""
    IDENTIFIER = auto()
    """The identifier of something that no vocabulary here knows."""
    NOTHING = auto()
    CATEGORY = auto()
    """A kind, a region or a part of the calendar, even if it ends in `_id`."""


_SUBJECTS = word_set(
    "patient pat pt person individual indiv subject subj participant respondent volunteer donor "
    "child infant baby woman man mother pupil student worker employee customer cust client user "
    "member borrower policyholder subscriber voter athlete player speaker writer signer driver "
    "household hh firm company animal mouse rat pig cow calf sheep lamb goat horse dog chick bird "
    "fish monkey rabbit tree plant device machine engine turbine vehicle"
)
_CLUSTERS = word_set(
    "family litter nest herd flock colony cage pen tank plot farm school classroom teacher doctor "
    "physician surgeon therapist nurse rater annotator judge interviewer operator lab laboratory "
    "store shop branch merchant seller vendor supplier team station sensor camera building well "
    "village cluster session recording video clip scan slide specimen lesion plate wafer lot run "
    "experiment study document article conversation match ticker"
)
_KINDS = word_set(
    "status level grade rank tier plan channel method mode reason role brand color colour gender "
    "sex ethnicity education marital currency payment genre topic tag label priority severity "
    "concept species model version step occasion round"
)
_MARKERS = word_set("id ident identifier uid uuid guid key no nr nbr num number code name #")
# Markers that are also written on to a word, as in `childid` and `patno`.
_ENDINGS = ("id", "no", "nr", "num", "code")
# Alone, these identify whatever the table is about. `number` or `code` could be anything.
_BARE = word_set("id ident identifier uid uuid guid pid sid idno idnr idnum idcode usubjid")
_COUNTS = word_set("no nr nbr num number #")
_QUALIFIERS = word_set("unique anon anonymous hashed hash original source study")

_AXES = (
    (word_set("lon long lng longitude"), word_set("lat latitude"), "degrees"),
    (word_set("easting eastings"), word_set("northing northings"), "map"),
    (word_set("xcoord xcoordinate utmx"), word_set("ycoord ycoordinate utmy"), "map"),
    (word_set("x"), word_set("y"), "plane"),
)
_OF_A_MAP = word_set("coord coords coordinate utm proj projected map grid geo gps loc location")
_OF_A_PLANE = word_set("pos position point centroid center centre m km")


@dataclass(frozen=True)
class Coordinates:
    east: Column
    north: Column
    in_degrees: bool
    on_a_map: bool
    """False for a plain `x` and `y`, which may be any two measurements."""


def naming(name: str) -> Naming:
    words = _words(name)
    nouns = [word for word in words if word not in _MARKERS]
    if len(words) > 1 and words[0] in _COUNTS and not is_marked(name):
        return Naming.NOTHING
    # `age_group` is a category, but a plain `group` is what many call their units.
    if nouns == ["group"]:
        return Naming.IDENTIFIER
    # The last noun is what is identified: `patient_type_id` is a type.
    is_identified = len(nouns) == 1 or is_marked(name)
    if names_entity(name) or (set(words) & _BARE and set(nouns) <= _BARE | _QUALIFIERS):
        return Naming.SUBJECT
    if nouns and is_identified and nouns[-1] in _SUBJECTS:
        return Naming.SUBJECT
    if names_site(name) or (nouns and is_identified and nouns[-1] in _CLUSTERS):
        return Naming.CLUSTER
    if names_category(name) or (nouns and nouns[-1] in _KINDS):
        return Naming.CATEGORY
    return Naming.IDENTIFIER if names_identifier(name) else Naming.NOTHING


def is_marked(name: str) -> bool:
    """Whether a word such as `id` says that the values are labels, and measure nothing."""
    words = _words(name)
    return bool(words) and (words[-1] in _MARKERS | _BARE or words[0] == "id")


def _words(name: str) -> list[str]:
    words = []
    for word in tokens(name):
        stems = (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending))
        stem = next((stem for stem in stems if stem in _SUBJECTS | _CLUSTERS), None)
        words += [stem, "id"] if stem else [word]
    return words


def coordinates(columns: Sequence[Column]) -> Iterator[Coordinates]:
    """Pairs such as `pickup_lon` and `pickup_lat`, whose names differ only in the axis."""
    words = {column: frozenset(tokens(column.name)) for column in columns}

    def by_other_words(axis: frozenset[str]) -> dict[tuple[frozenset[str], str], Column]:
        return {
            (words[column] - axis, "".join(filter(str.isdigit, column.name))): column
            for column in columns
            if words[column] & axis
        }

    for east_words, north_words, system in _AXES:
        norths = by_other_words(north_words)
        for key, east in by_other_words(east_words).items():
            others = key[0]
            # `accel_x` and `accel_y` are no place.
            is_a_place = system != "plane" or others & _OF_A_MAP or others <= _OF_A_PLANE
            if key in norths and is_a_place:
                on_a_map = system != "plane" or bool(others & _OF_A_MAP)
                yield Coordinates(east, norths[key], system == "degrees", on_a_map)
