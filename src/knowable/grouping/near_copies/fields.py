"""How surprising it is that two rows agree in one column. Surprise is minus the log of a chance."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from rapidfuzz import fuzz, process
from scipy import sparse

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .null_distribution import NullTail, random_pairs

Draws = NDArray[np.float32]

# Two numbers are near if at most this share of rows is as close, on either side. It is a judgement:
# lower misses copies with noise added, and higher calls unrelated numbers near.
_CLOSE_SHARE = 0.2
# MinHash puts numbers in this many quantile bins, each well inside the span that counts as near.
_BINS = 24
# A text is at most as surprising as this many of its rarest word, since its words go together.
_RAREST_WORDS = 5
# These three are judgements: lower pairs texts on one topic, and higher misses edited copies. Texts
# are alike if they share this much of their words, weighted by rarity.
_SAME_WORDS = 0.7
# With at least this share, typing errors may be the cause, so their letters are compared.
_SOME_WORDS = 0.3
# The similarity of letters, from 0 to 100, at which they are then alike.
_SAME_LETTERS = 70
# Comparing letters takes quadratic time, so only the start of a long text is compared.
_LETTERS_COMPARED = 2000
# These scripts put no spaces between words, so each character counts as a word.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


class Field:
    """One column of the distinct rows. Its values are categories, unless a subclass says otherwise."""

    max_weight = 4.0
    """The cap on its surprise when columns are weighed against one another.

    It keeps one rare value from outweighing the rest of the row. The caps are judgements: a number
    counts as at most 1 in 20, a category as 1 in 55, and a text as much as three or four categories.
    """

    def __init__(self, codes: Ints, missing: int) -> None:
        self.codes, self.missing = codes, missing
        """Each row's code, and the code of a missing value."""
        self._counts = np.bincount(codes, minlength=missing + 1)
        self._rarity = np.log(len(codes) / np.maximum(self._counts, 1))
        # Gaps come in blocks of columns, so sharing them says little.
        self._rarity[missing] = 0

    def surprise_of_copy(self, codes: Ints) -> Floats:
        """The surprise of an exact copy of each value."""
        return np.asarray(self._rarity[codes])

    def compare(self, one: Ints, other: Ints) -> tuple[Floats, Mask]:
        """The surprise of what each pair of values has in common, and whether that makes them alike."""
        same = one == other
        return self._rarity[one] * same, same

    def draw(self, rng: np.random.Generator) -> Iterator[tuple[Draws, Draws]]:
        """A weighted MinHash: for each level, a token's random time, and a name for that token.

        The more that two rows have in common, the likelier it is that one token is earliest in both.
        """
        # A value that only one row has can match no other, and so gets no weight.
        times = _exponential_times(
            rng, np.where(self._counts > 1, np.minimum(self._rarity, self.max_weight), 0)
        )
        yield times, times


class Quantity(Field):
    """Two numbers are as close as few rows lie between them."""

    max_weight = 3.0

    def __init__(self, codes: Ints, missing: int) -> None:
        super().__init__(codes, missing)
        self._through = self._counts.cumsum() / len(codes)
        self._below = self._through - self._counts / len(codes)

    def compare(self, one: Ints, other: Ints) -> tuple[Floats, Mask]:
        low, high = np.minimum(one, other), np.maximum(one, other)
        either_way = 2 * (self._through[high] - self._below[low])
        close = np.flatnonzero((either_way <= _CLOSE_SHARE) & (low < high) & (high < self.missing))
        surprise = super().compare(one, other)[0]
        surprise[close] = -np.log(either_way[close])
        return surprise, surprise > 0

    def draw(self, rng: np.random.Generator) -> Iterator[tuple[Draws, Draws]]:
        # The bins are shifted at random, so that no edge always parts the same two numbers.
        bins = (self._below * _BINS + rng.random()).astype(int)
        near = _exponential_times(rng, np.ones(_BINS + 2))[bins]
        yield _weighted(near, np.minimum(self._rarity, self.max_weight)), near
        yield from super().draw(rng)


class Prose(Field):
    max_weight = 14.0

    def __init__(self, codes: Ints, texts: pa.Array) -> None:
        super().__init__(codes, len(texts))
        self._texts = texts
        self._bags = bags = _words_and_pairs(texts)
        rows = self._counts.astype(np.float32) @ bags
        self._idf = np.log(len(codes) / np.maximum(rows, 1)).astype(np.float32)
        self._weights = np.where(rows > 1, self._idf, 0)
        self._total = bags @ self._idf
        # Words go together, so their summed rarity overstates the surprise. The null tail's slope
        # says by how much, and a slope needs fewer pairs than a threshold does.
        ones, others = (codes[side] for side in random_pairs(len(codes), 0, 50_000))
        common = bags[ones].multiply(bags[others]) @ self._idf
        self._overcount = NullTail.of(common, len(codes)).slope
        self._rarity = self._surprise(bags)

    def compare(self, one: Ints, other: Ints) -> tuple[Floats, Mask]:
        both = self._bags[one].multiply(self._bags[other]).tocsr()
        # The Dice coefficient. Here and below, 1e-9 only keeps a divisor from being zero.
        words = 2 * (both @ self._idf) / np.maximum(self._total[one] + self._total[other], 1e-9)
        alike = words >= _SAME_WORDS
        if len(unsure := np.flatnonzero(~alike & (words >= _SOME_WORDS))):
            texts = (self._texts.take(side[unsure]) for side in (one, other))
            starts = (pc.utf8_slice_codeunits(t, 0, _LETTERS_COMPARED).to_pylist() for t in texts)
            letters = process.cpdist(*starts, scorer=fuzz.ratio, workers=-1)
            alike[unsure] = letters >= _SAME_LETTERS
        return self._surprise(both), alike

    def draw(self, rng: np.random.Generator) -> Iterator[tuple[Draws, Draws]]:
        # A text weighs what its surprise does, however many words it has.
        length = self._total / np.clip(self._rarity, 1e-9, self.max_weight)
        least = _each_row(np.minimum, self._bags, _exponential_times(rng, self._weights), np.inf)
        yield _weighted(least, 1 / np.maximum(length, 1)), least

    def _surprise(self, bags: sparse.csr_matrix) -> Floats:
        """Words go together, so a text tells less than their sum, and no more than its rarest few."""
        rarest = _each_row(np.maximum, bags, self._idf, 0)
        return np.asarray(np.minimum(bags @ self._idf / self._overcount, _RAREST_WORDS * rarest))


class EncodedColumn:
    """A column's codes on every row, with one code for the spellings of one text."""

    def __init__(self, variable: Variable, *, prose: bool = False) -> None:
        self._ordered = variable.ordered
        self.is_discrete = variable.whole
        """Whether it holds labels or whole numbers, which may name things."""
        self.codes: NDArray[Any]
        if variable.ordered:
            self.codes, self.levels = variable.codes.astype(np.int32), len(variable.levels)
            self.prose = False
            return
        plain = _normalised(pa.array(variable.labels, pa.large_string())).dictionary_encode()
        self.texts, self.levels = plain.dictionary, len(plain.dictionary)
        positions = np.nan_to_num(variable.values, nan=-1).astype(int)
        self.codes = np.append(plain.indices, self.levels).astype(np.int32)[positions]
        spaces = pc.mean(pc.count_substring(self.texts, " ")).as_py() or 0
        # Labels are compared by words if most of the commonest 200 have several, or if punctuation
        # parts them into seven or more, as in a web address. 30 labels or fewer are a list
        # of categories, however long each is.
        worded = spaces >= 1 and np.mean([" " in label for label in variable.labels[:200]]) > 0.5
        are_phrases = (worded or spaces >= 6) and self.levels > 30
        self.prose = prose or variable.kind == "text" or are_phrases

    def field(self, rows: Ints) -> Field:
        codes = self.codes[rows].astype(np.intp)
        if self.prose:
            return Prose(codes, self.texts)
        return (Quantity if self._ordered else Field)(codes, self.levels)


def _normalised(texts: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"\p{Mn}+", "")
    spaced = pc.replace_substring_regex(pc.utf8_lower(bare), _UNSPACED, r" \1 ")
    # Only what is not already a single space, since each match costs time.
    words = pc.replace_substring_regex(spaced, r"[^\pL\pN\pM]{2,}|[^\pL\pN\pM ]", " ")
    words = pc.utf8_trim(words, " ")
    return pc.if_else(pc.equal(words, ""), texts, words)


def _words_and_pairs(texts: pa.Array) -> sparse.csr_matrix:
    """Which words, and pairs of neighbouring words, each text has. The last row is for no text."""
    split = pc.split_pattern(texts, " ")
    words = split.flatten().dictionary_encode()
    starts, vocabulary = np.asarray(split.offsets), len(words.dictionary)
    word = np.asarray(words.indices)
    del split, words
    following = np.roll(word, -1).astype(np.int64)
    following[starts[1:] - 1] = vocabulary
    pairs = pa.array(following * (vocabulary + 1) + word).dictionary_encode()
    tokens = np.column_stack([word, np.asarray(pairs.indices) + vocabulary]).ravel()
    row_starts = 2 * np.append(starts, starts[-1])
    shape = (len(texts) + 1, vocabulary + len(pairs.dictionary))
    bags = sparse.csr_matrix((np.ones(len(tokens), dtype=bool), tokens, row_starts), shape)
    bags.sum_duplicates()
    return bags


def _each_row(reduce: np.ufunc, bags: sparse.csr_matrix, values: Draws, empty: float) -> Draws:
    filled = np.diff(bags.indptr) > 0
    reduced = np.full(len(filled), empty, dtype=np.float32)
    reduced[filled] = reduce.reduceat(values.take(bags.indices), bags.indptr[:-1][filled])
    return reduced


def _exponential_times(rng: np.random.Generator, weights: Floats) -> Draws:
    """Exponential times, so that each is the earliest with a chance in proportion to its weight."""
    return _weighted(rng.standard_exponential(len(weights), dtype=np.float32), weights)


def _weighted(times: Draws, weights: Floats) -> Draws:
    never = np.full(len(times), np.inf, dtype=np.float32)
    return np.asarray(np.divide(times, weights, out=never, where=weights > 0))
