"""Strings as runs of tokens, and which columns hold sequences such as peptides, DNA or SMILES."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.grouping.run_hashes import RunHashes
from knowable.stats.variables import Ints

# This many values tell what kind of string a column holds, if nearly all of them agree.
VALUES_EXAMINED = 2000
_NEARLY_ALL = 0.9
# Each alphabet with the mean length from which its strings are sequences. Words and names in one
# case are shorter than 12 letters, and most have a letter that is no amino acid or base.
_RESIDUES = (
    (r"^([ACDEFGHIKLMNPQRSTUVWXY*-]+|[acgtun-]+)$", 7),
    (r"^([A-Z]+|[a-z]+)$", 12),
)
_SMILES = ((r"^([BCNOPSFIHbcnops0-9()=#+\-/\\@.%]|Cl|Br|\[[^\]]+\])+$", 10),)
# Part numbers may fit the alphabet of SMILES, but few have its branches, double bonds or rings.
_BOND = r"[(=#]|[cnC][0-9].*[cnC][0-9]"
# Hashes, barcodes and the like.
_CODES = ((r"^\S+$", 12),)
# A run of tokens is long enough once it occurs by chance in one table of about 20.
_RARE_RUN_NATS = 3


def are_residues(strings: pa.Array) -> bool:
    """Whether each letter stands for one link of a chain, so that part of a string is one too."""
    return _fit(strings, _RESIDUES)


def are_sequences(strings: pa.Array) -> bool:
    return are_residues(strings) or (_fit(strings, _SMILES) and _share(strings, _BOND) > 0.5)


def are_codes(strings: pa.Array) -> bool:
    return _fit(strings, _CODES)


def spelling_surprise(strings: list[str]) -> float:
    """Minus the log of the chance that a string of the usual length is spelled again, letter by letter."""
    length = int(np.median([len(string) for string in strings]))
    tokens = Tokens.letters([string[:length] for string in strings if len(string) >= length])
    return sum(map(_surprise, tokens.codes.reshape(-1, length).T))


def _surprise(codes: Ints) -> float:
    shares = np.bincount(codes) / len(codes)
    return float(-np.log(shares @ shares))


def _fit(strings: pa.Array, alphabets: tuple[tuple[str, int], ...]) -> bool:
    length = pc.mean(pc.utf8_length(strings[:VALUES_EXAMINED])).as_py() or 0
    return any(
        length >= shortest and _share(strings, pattern) >= _NEARLY_ALL
        for pattern, shortest in alphabets
    )


def _share(strings: pa.Array, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(strings[:VALUES_EXAMINED], pattern)).as_py() or 0)


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of many strings, laid end to end."""

    codes: Ints
    bounds: Ints
    """Where each string starts, and then where the last one ends."""

    @classmethod
    def words(cls, texts: pa.Array) -> "Tokens":
        split = pc.split_pattern(texts, " ")
        codes = np.asarray(split.flatten().dictionary_encode().indices)
        return cls(codes, np.asarray(split.offsets).astype(np.intp))

    @classmethod
    def letters(cls, strings: list[str]) -> "Tokens":
        joined = "".join(strings).encode("ascii", "replace")
        bounds = np.cumsum([0, *map(len, strings)])
        return cls(np.frombuffer(joined, dtype=np.uint8).astype(np.int32), bounds)

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.bounds)

    @cached_property
    def owners(self) -> Ints:
        """Each token's string."""
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @cached_property
    def hashes(self) -> RunHashes:
        return RunHashes(self.codes)

    @cached_property
    def surprise(self) -> float:
        """Minus the log of the chance that two tokens are the same. The floor keeps it a divisor."""
        return max(_surprise(self.codes), 0.1)

    @property
    def rare_run(self) -> int:
        """How many tokens in a row it takes for a run not to recur by chance."""
        return int(np.ceil((np.log(len(self.codes)) + _RARE_RUN_NATS) / self.surprise))

    def run_starts(self, length: int) -> Ints:
        """The positions from which so many tokens lie within one string."""
        return np.flatnonzero(self.owners[: 1 - length or None] == self.owners[length - 1 :])
