"""Copies that a comparison cell by cell cannot see: inside longer text, edited, or in windows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.grouping.strings import Tokens, are_residues, are_sequences
from knowable.grouping.windows.series import Steps, Windows, lay_out
from knowable.stats.variables import Ints, Variable

from .passages import Shingles
from .sequences import link_sequences

# The search for passages takes about 50 bytes for each token.
_MOST_TOKENS = 40_000_000
# A shorter text is a phrase, which a longer one may hold by chance.
_FEWEST_WORDS = 7
# A text that fills more rows than this is a stock answer or a category.
_MOST_ROWS_OF_A_PASSAGE = 20
# A column whose sequences fill more rows each than this says what a row is about, as the protein does
# in a table of binding assays, and sharing one does not make rows copies.
_MOST_ROWS_PER_SEQUENCE = 4
# With fewer sequences, there are too few decoys to show what chance does.
_FEWEST_SEQUENCES = 10


class Form(Enum):
    """How a copy differs from its original. Each completes "3 held-out rows ..."."""

    ALTERED = "{n:is|are} nearly the same as a training row"
    JITTERED = "{n:is|are} a training row with a little noise added, or the other way round"
    CONTAINED = (
        "{n:has|have} text that stands inside a training row's longer text, or that holds one"
    )
    PICTURE = (
        "{n:shows|show} a training image, as it is or resized, recompressed, flipped or turned"
    )
    EDITED = "{n:has|have} a training row's sequence, or one a few letters from it"


@dataclass(frozen=True, eq=False)
class Links:
    """Pairs of rows that are copies in one form."""

    ones: Ints
    others: Ints
    columns: Sequence[Column]
    form: Form = Form.ALTERED


@dataclass(frozen=True, eq=False)
class Strings:
    """A column's distinct strings."""

    column: Column
    values: pa.Array
    codes: Ints
    """Each row's position in `values`, or one past the last if it has none."""


def in_sequences(variable: Variable, *, declared: bool) -> Iterator[Links | Windows | Text]:
    """Nothing, unless the column holds sequences. In one that is `declared`, any unspaced string is."""
    labels, count = list(variable.labels), len(variable.labels)
    if count < max(_FEWEST_SEQUENCES, np.sum(~variable.missing) / _MOST_ROWS_PER_SEQUENCE):
        return
    values = pa.array(labels, pa.large_string())
    is_unspaced = declared and not pc.any(pc.match_substring(values, " ")).as_py()
    if not (is_unspaced or are_sequences(values)):
        return
    if sum(map(len, labels)) > _MOST_TOKENS:
        yield _too_long([variable.column])
        return
    codes = np.nan_to_num(variable.values, nan=count).astype(np.intp)
    if not (linked := link_sequences(labels)):
        says = (
            "Most sequences in {name} are variants of one, so none was taken for a copy of another."
        )
        yield Text(says, name=Name(variable.name))
        return
    ones, others, telling = linked
    pairs = np.append(ones, telling), np.append(others, telling)
    yield Links(*_rows_of(*pairs, np.arange(len(codes)), codes), [variable.column], Form.EDITED)
    if are_residues(values):
        yield from _passages([Strings(variable.column, values, codes)], Tokens.letters(labels))


def in_texts(columns: Mapping[Column, Strings]) -> Iterator[Links | Windows | Text]:
    """The columns are searched together, since a question may stand in another row's document."""
    spaces = {column: pc.count_substring(s.values, " ") for column, s in columns.items()}
    worded = [c for c in columns if (pc.max(spaces[c]).as_py() or 0) + 1 >= _FEWEST_WORDS]
    if sum(pc.sum(spaces[column]).as_py() for column in worded) > _MOST_TOKENS:
        yield _too_long(worded)
    elif worded:
        texts = [columns[column] for column in worded]
        yield from _passages(texts, Tokens.words(pa.concat_arrays([t.values for t in texts])))


def _too_long(columns: Sequence[Column]) -> Text:
    says = (
        "{names} {names:is|are} too long to search for passages and edits: the limit is {n:token}."
    )
    return Text(says, names=tuple(Name(column.name) for column in columns), n=_MOST_TOKENS)


def _passages(columns: Sequence[Strings], tokens: Tokens) -> Iterator[Links | Windows]:
    """`tokens` has the strings of one column after another."""
    shingles, total, count = Shingles(tokens), len(tokens.lengths), len(columns[0].codes)
    offsets = np.cumsum([0, *(len(strings.values) for strings in columns)])
    cells = np.array(
        [
            np.where(strings.codes < len(strings.values), strings.codes + offset, total)
            for strings, offset in zip(columns, offsets, strict=False)
        ]
    )
    column_of = np.repeat(np.arange(len(columns)), np.diff(offsets))
    rows, strings = np.tile(np.arange(count), len(columns)), cells.ravel()
    inner, outer = shingles.contained()
    kept = np.bincount(strings)[inner] <= _MOST_ROWS_OF_A_PASSAGE
    # A title or an answer that its own row's text holds belongs there.
    at_home = cells[column_of[outer], _first_rows(rows, strings)[inner]] == outer
    kept &= ~np.isin(inner, inner[at_home])
    inner, outer = inner[kept], outer[kept]
    used = np.unique(column_of[np.append(inner, outer)]) if len(inner) else range(len(columns))
    names = [columns[place].column for place in used]
    yield Links(*_rows_of(inner, outer, rows, strings), names, Form.CONTAINED)
    if steps := shingles.steps():
        place = int(np.bincount(column_of[steps.earlier]).argmax())
        within = (column_of[steps.earlier] == place) & (column_of[steps.later] == place)
        if within.mean() > 0.5:
            steps = Steps(*(part[within] for part in steps))
            placed = lay_out(steps, np.append(tokens.lengths, 0), cells[place])
            yield Windows(*placed, (columns[place].column,), is_text=True)


def _first_rows(rows: Ints, strings: Ints) -> Ints:
    """The first row that has each string."""
    firsts = np.zeros(strings.max() + 1, dtype=np.intp)
    present, places = np.unique(strings, return_index=True)
    firsts[present] = rows[places]
    return firsts


def _rows_of(ones: Ints, others: Ints, rows: Ints, strings: Ints) -> tuple[Ints, Ints]:
    """Links between rows for the links between strings, where each of `rows` has one of `strings`."""
    firsts = _first_rows(rows, strings)
    linked = np.isin(strings, np.append(ones, others))
    pairs = np.concatenate(
        [(firsts[ones], firsts[others]), (firsts[strings[linked]], rows[linked])], 1
    )
    pairs = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
    return pairs[0], pairs[1]
