"""Chooses what to compare, and joins the near pairs into clusters."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.grouping import Grouping
from knowable.grouping.row_hashes import (
    FEWEST_NUMBERS,
    FEWEST_TO_RESEMBLE,
    comparable,
    row_hashes,
)
from knowable.grouping.windows.columns import windows_in_columns
from knowable.grouping.windows.series import Windows, blocks
from knowable.progress import announce
from knowable.stats.graphs import components, first_in_group
from knowable.stats.variables import Floats, Ints, Mask
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.images import ImageExamples
from knowable.tables.in_memory import load, unit_numbers

from . import can_be_compared, jitter
from .embeddings import VECTOR_PATTERN, link_vectors, read_vectors
from .fields import EncodedColumn
from .forms import Form, Links, Strings, in_sequences, in_texts
from .rows import link_rows

# The search holds every row's codes and signature in memory, at some hundreds of bytes a row.
MOST_ROWS = 3_000_000
# The time grows with the columns, and this many say enough to tell a copy from another row.
_MOST_COLUMNS = 40
# Columns are loaded a few at a time, since their raw values take more memory than their codes.
_COLUMNS_AT_ONCE = 8
# A cluster is a chain if it is larger than both of these. They are judgements: lower breaks up real
# sets of copies, and higher lets a slowly changing series become one cluster that no split can place.
_GIANT_SHARE = 0.1
_GIANT_ROWS = 50
# With fewer rows, there are too few unrelated pairs to show how close chance comes.
_FEW_ROWS = 100
# Lists are searched for windows, as text, while they take no more characters than this. Larger ones are
# nearly always embeddings, and reading them as words would take longer than all else.
_MOST_LIST_CHARACTERS = 30_000_000
_IMAGE_PATTERN = r"(?i)^(?![a-z]+://).*\.(png|jpe?g|gif|bmp|tiff?|webp|nii(\.gz)?|dcm|npy)$"


@dataclass(eq=False)
class NearDuplicates:
    clusters: Ints
    """For each row, the first row of its cluster."""
    chained: Mask
    """Rows of a cluster so large that chaining must have made it. They stand alone in `clusters`."""
    compared: list[Column] = field(default_factory=list)
    unread: dict[int, str] = field(default_factory=dict)
    """The rows whose image or embedding could not be read, with what to call it."""
    too_alike: bool = False
    """Whether unrelated rows come so close that a copy of a typical row would not stand out."""
    links: list[Links] = field(default_factory=list)
    windows: Windows | None = None
    """Rows that overlap are no cluster, since the first and last of a series share nothing."""
    notes: list[Text] = field(default_factory=list)

    def add(self, results: Iterable[Links | Windows | Text]) -> None:
        for result in results:
            if isinstance(result, Text):
                self.notes.append(result)
                continue
            self.compared += [column for column in result.columns if column not in self.compared]
            if isinstance(result, Links):
                self.links.append(result)
            elif not self.windows:
                self.windows = result


@once
def near_duplicates(data: Data) -> NearDuplicates:
    count = data.examples.count
    near = NearDuplicates(np.arange(count), np.zeros(count, dtype=bool))
    if count > MOST_ROWS:
        return near
    announce("Looking for near-duplicates")
    near.add(windows_in_columns(data))
    if data.sources.image_examples:
        _compare_own_images(data, near, data.sources.image_examples)
    if data.study.duplicates.names_columns:
        _compare_declared(data, near)
    elif not data.sources.image_examples:
        _compare_detected(data, near)
    if windows := near.windows:
        near.links = [_without_overlaps(links, windows) for links in near.links]
    if near.links:
        _cluster(data, near)
    return near


def to_keep_whole(data: Data, *, in_time: bool) -> Iterator[Grouping | Text]:
    """The clusters, for a new split, and notes on the rows that they leave out.

    A split `in_time` leaves windows only a seam to share.
    """
    if not can_be_compared(data):
        return
    near = near_duplicates(data)
    yield from near.notes
    if count := int(np.sum(np.bincount(near.clusters) > 1)):
        yield Grouping(Text("{n:cluster} of near-duplicates", n=count), near.clusters)
    if near.windows and not in_time and _spans_entities(data, near.windows):
        yield Grouping("each block of overlapping windows", *blocks(near.windows))
    if near.chained.any():
        says = "Not kept whole: a chain of {n:row} in which each is near another."
        yield Text(says, n=int(near.chained.sum()))
    if near.unread:
        says = "{n:row} could not be searched for copies, for want of an image or embedding."
        yield Text(says, n=len(near.unread))


def _spans_entities(data: Data, windows: Windows) -> bool:
    """Whether keeping each entity whole would still part some series."""
    rows = np.flatnonzero(windows.series >= 0)
    entities = unit_numbers(data, "entity")[rows]
    return bool(np.any(entities != entities[first_in_group(windows.series[rows])]))


def _without_overlaps(links: Links, windows: Windows) -> Links:
    """Neighbouring windows are bound to be alike, and are judged as windows."""
    kept = ~windows.overlap(links.ones, links.others)
    return replace(links, ones=links.ones[kept], others=links.others[kept])


def _compare_declared(data: Data, near: NearDuplicates) -> None:
    spec = data.study.duplicates

    def columns(key: str) -> list[Column]:
        return [
            data.examples.table.column(name, f"duplicates.{key}") for name in getattr(spec, key)
        ]

    if spec.columns or spec.text:
        _compare_rows(data, near, [*columns("columns"), *columns("text")], columns("text"))
    if spec.embedding:
        _compare_embeddings(data, near, columns("embedding"))
    for column in columns("images"):
        _compare_images(data, near, column)


def _compare_detected(data: Data, near: NearDuplicates) -> None:
    examples, plain = data.examples, []
    for column in dict.fromkeys([*comparable(data), *examples.key]):
        first = _first_value(data, column) if _holds_text(data, column) else ""
        if re.match(_IMAGE_PATTERN, first):
            _compare_images(data, near, column)
        elif re.match(VECTOR_PATTERN, first):
            _compare_embeddings(data, near, [column])
            _compare_lists(data, near, column)
        elif column.kind is Kind.OTHER and first.startswith("["):
            _compare_lists(data, near, column)
        elif column.kind is not Kind.OTHER and column in examples.features:
            plain.append(column)
    spread = np.linspace(0, len(plain) - 1, min(len(plain), _MOST_COLUMNS)).astype(int)
    if len(spread) < len(plain):
        says = "near-duplicates compared {n} of {all} columns. Choose others in duplicates.columns."
        near.notes.append(Text(says, n=len(spread), all=len(plain)))
    if plain:
        _compare_rows(data, near, [plain[position] for position in spread], prose=())


def _holds_text(data: Data, column: Column) -> bool:
    return column.kind in (Kind.TEXT, Kind.OTHER) and column not in data.examples.numbers


def _first_value(data: Data, column: Column) -> str:
    table = data.examples.table
    text = table.text(column)
    return str(data.engine.value(f"SELECT {text} FROM {table.sql} WHERE {text} <> '' LIMIT 1"))


def _compare_rows(
    data: Data, near: NearDuplicates, columns: Sequence[Column], prose: Sequence[Column]
) -> None:
    declared = data.study.duplicates.names_columns
    serials = () if declared else row_hashes(data).serials
    chosen: dict[Column, EncodedColumn] = {}
    texts: dict[Column, Strings] = {}
    numbers: dict[Column, Floats] = {}
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        for variable in load(data, columns[start : start + _COLUMNS_AT_ONCE]):
            encoded = EncodedColumn(variable, prose=variable.column in prose)
            if variable.varies and (encoded.prose or variable.column not in serials):
                chosen[variable.column] = encoded
            if not variable.ordered:
                texts[variable.column] = Strings(variable.column, encoded.texts, encoded.codes)
                near.add(in_sequences(variable, declared=variable.column in prose))
            elif variable.column in chosen and jitter.is_continuous(variable):
                numbers[variable.column] = variable.values
    has_prose = any(encoded.prose for encoded in chosen.values())
    if chosen and (declared or has_prose or len(chosen) >= FEWEST_TO_RESEMBLE):
        entities = unit_numbers(data, "entity")
        links, too_alike = link_rows([*chosen.values()], entities, data.seed, declared=declared)
        near.add([Links(*links, list(chosen))])
        # Rows of a few codes are expected to be alike, and there an altered copy is just another row.
        near.too_alike = too_alike and (has_prose or data.examples.count < _FEW_ROWS)
    if len(numbers) >= FEWEST_NUMBERS:
        _compare_numbers(near, numbers, chosen)
    near.add(in_texts(texts))


def _compare_numbers(
    near: NearDuplicates, numbers: dict[Column, Floats], columns: dict[Column, EncodedColumn]
) -> None:
    continuous = jitter.most_varied(numbers)
    categories = [encoded.codes for column, encoded in columns.items() if column not in numbers]
    ones, others = jitter.link_jittered([numbers[column] for column in continuous], categories)
    # Finding none in two columns says little, so that alone does not count as a comparison.
    if len(ones):
        near.add([Links(ones, others, continuous, Form.JITTERED)])


def _compare_lists(data: Data, near: NearDuplicates, column: Column) -> None:
    """A list of tokens or of readings may be a window, or part of a longer list."""
    table = data.examples.table
    if table.aggregate(f"SUM(length({table.text(column)}))") <= _MOST_LIST_CHARACTERS:
        encoded = EncodedColumn(load(data, [column])[0])
        near.add(in_texts({column: Strings(column, encoded.texts, encoded.codes)}))


def _compare_embeddings(data: Data, near: NearDuplicates, columns: Sequence[Column]) -> None:
    vectors = read_vectors(data, columns)
    near.add([Links(*link_vectors(vectors, data.seed), columns)])
    lacking = np.flatnonzero(~np.isfinite(vectors).all(axis=1))
    near.unread |= dict.fromkeys(lacking.tolist(), "(no whole embedding)")


def _compare_own_images(data: Data, near: NearDuplicates, own: ImageExamples) -> None:
    """Where each example is an image. One subject's slices are bound to be alike."""
    from .images import link_images

    owners = unit_numbers(data, "entity") if data.examples.entity else None
    images = own.images
    near.add([Links(*link_images(images, owners), [own.path], Form.PICTURE)])
    near.unread |= {row: str(images.files[row]) for row in np.flatnonzero(~images.is_read).tolist()}


def _compare_images(data: Data, near: NearDuplicates, column: Column) -> None:
    examples, names = data.examples, load(data, [column])[0]
    spec, files = data.study.duplicates, examples.table.files
    folder = spec.folder or (files[0].parent if files else Path())
    paths = [folder / label.replace("\\", "/") for label in names.labels]
    try:
        images = data.sources.read_images(paths)
    except InputError:
        if spec.images:
            raise
        says = "The images in {name} were not compared: that needs the images extra."
        near.notes.append(Text(says, name=Name(column.name)))
        return
    from .images import link_images

    ones, others = link_images(images)
    unreadable = np.flatnonzero(~images.is_read)
    # A key may just name the pictures from which the features were taken.
    asked = spec.names_columns or spec.folder or column in examples.features
    if len(unreadable) == len(paths) and not asked:
        says = "No image that {name} names could be read. To compare them, set duplicates.folder."
        near.notes.append(Text(says, name=Name(column.name)))
        return
    firsts = np.unique(names.codes, return_index=True)[1]
    named = np.flatnonzero(~names.missing)
    pairs = (firsts[ones], firsts[others]), (named, firsts[names.codes[named]])
    near.add(Links(*pair, [column]) for pair in pairs)
    for row in np.flatnonzero(names.missing | np.isin(names.codes, unreadable)).tolist():
        near.unread[row] = "(no path)" if names.missing[row] else str(paths[names.codes[row]])


def _cluster(data: Data, near: NearDuplicates) -> None:
    count, entities = data.examples.count, unit_numbers(data, "entity")
    ones, others = np.concatenate([(links.ones, links.others) for links in near.links], axis=1)
    numbers = components(count, ones, others)
    firsts = first_in_group(numbers)
    # Exact copies all link to one row, so only a chain has many rows at both ends of links. Not
    # every row of a chain is one of those, so half of the size is enough.
    hubs = np.bincount(numbers[np.intersect1d(ones, others)], minlength=count)
    near.chained = hubs[numbers] > max(_GIANT_ROWS, _GIANT_SHARE * count) / 2
    several_entities = np.bincount(numbers, entities != entities[firsts])[numbers] > 0
    near.chained &= several_entities
    near.clusters = np.where(several_entities & ~near.chained, firsts, np.arange(count))
