"""Strings that stand inside longer ones, or that begin with the end of another.

Both are found through shingles: runs of tokens just long enough not to recur by chance.
"""

import numpy as np
from scipy import sparse

from knowable.grouping.strings import Tokens
from knowable.grouping.windows.series import Steps
from knowable.grouping.windows.shifts import shifted_beyond_chance
from knowable.stats.variables import Ints, Mask

# Words go together, so three in a row are common however large the vocabulary.
_SHORTEST_SHINGLE = 4
# A shingle is boilerplate if it is in more than a hundredth of the strings, within these bounds.
# They are judgements: lower misses a question that several documents quote, and higher finds footers.
_BOILERPLATE_SHARE = 0.01
_BOILERPLATE_BOUNDS = (5, 20)
# The longer string has at least this many times the tokens. Closer lengths make an edited copy.
_LONGER = 1.3
# The share of a string's own shingles that the longer one has, if it holds the string whole, if it
# holds it with a word or two changed, and if it only shares a phrase with it.
_WHOLE, _EDITED, _PHRASE = 0.8, 0.5, 0.25
# A string that is mostly boilerplate says too little of its own to be recognised.
_LEAST_OWN = 1 / 3
# Short strings may be stock phrases, so they count only if this many lie whole inside others.
_FEWEST_SHORT = 5
# A longer string has words of its own if this share of them are in no other. One that has none may be
# put together from stock sentences, and a passage in more strings than this is one of them.
_OWN_WORDS = 0.2
_STOCK_HOLDERS = 3
# This many long overlaps make windows, if strings seldom share their starts or their ends.
_FEWEST_STEPS = 5
_TIMES_IN_PLACE = 5


class Shingles:
    """The shingles that occur more than once, with where they do."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._length = length = max(_SHORTEST_SHINGLE, tokens.rare_run)
        places = tokens.run_starts(length) if len(tokens.codes) > length else np.arange(0)
        hashes = tokens.hashes.of_length(length)[places]
        order = np.argsort(hashes)
        hashes = hashes[order]
        is_repeat = np.append(False, hashes[1:] == hashes[:-1])[: len(hashes)]
        recurs = is_repeat | np.roll(is_repeat, -1)
        self._places, self._shingles = places[order[recurs]], (~is_repeat[recurs]).cumsum()
        self._owners = tokens.owners[self._places].astype(np.intp)

    def contained(self) -> tuple[Ints, Ints]:
        """Pairs of a string and a longer one that holds it."""
        lengths, length = self._tokens.lengths, self._length
        shape = (len(lengths), self._shingles.max(initial=0) + 1)
        has = sparse.csr_matrix((np.ones(len(self._owners)), (self._owners, self._shingles)), shape)
        has = has.sign()
        holders = has.getnnz(axis=0)
        is_boilerplate = holders > np.clip(_BOILERPLATE_SHARE * len(lengths), *_BOILERPLATE_BOUNDS)
        telling = has[:, ~is_boilerplate]
        pairs = (telling @ telling.T).tocoo()
        kept = (pairs.data >= length) & (lengths[pairs.col] >= _LONGER * lengths[pairs.row])
        inner, outer, shared = pairs.row[kept], pairs.col[kept], pairs.data[kept]
        shingles = lengths[inner] - length + 1
        own = shingles - (has @ is_boilerplate)[inner]
        held = np.where(own >= _LEAST_OWN * shingles, shared / np.maximum(own, 1), 0)
        # For words, this is the 13 in a row by which language models' test sets are usually screened.
        is_long = shared >= 2 * length + 2
        kept = is_long & (held >= _WHOLE)
        whole = np.unique(inner[held >= _WHOLE])
        phrases = np.setdiff1d(inner[(held >= _PHRASE) & (held < _EDITED)], inner[held >= _EDITED])
        edited = np.unique(inner[is_long & (held >= _EDITED)])
        if len(np.union1d(whole, edited)) >= max(_FEWEST_SHORT, len(phrases)):
            kept = held >= _EDITED
        kept &= ~self._from_stock(inner, outer, held >= _EDITED, has, holders)
        return inner[kept].astype(np.intp), outer[kept].astype(np.intp)

    def _from_stock(
        self, inner: Ints, outer: Ints, is_held: Mask, has: sparse.csr_matrix, holders: Ints
    ) -> Mask:
        """The pairs that may only be two draws from one stock of sentences."""
        tokens = self._tokens
        is_shared = np.zeros(len(tokens.codes), dtype=bool)
        shared_places = self._places[holders[self._shingles] > 1]
        for offset in range(self._length):
            is_shared[shared_places + offset] = True
        shared = np.bincount(tokens.owners[is_shared], minlength=len(tokens.lengths))
        has_no_own = shared > (1 - _OWN_WORDS) * tokens.lengths
        is_stock = has @ (holders > _STOCK_HOLDERS) > has.getnnz(axis=1) / 2
        doubtful = has_no_own[outer]
        if np.sum(has_no_own & is_stock) > len(np.unique(inner[is_held & ~is_stock[inner]])):
            return np.asarray(doubtful)
        return np.asarray(doubtful & is_stock[inner])

    def steps(self) -> Steps | None:
        """From each string to the nearest that begins with its end, if they are windows of a text."""
        tokens, places, owners = self._tokens, self._places, self._owners
        count = self._shingles.max(initial=0) + 1
        opens = places == tokens.bounds[owners]
        closes = places + self._length == tokens.bounds[owners + 1]
        openings = np.bincount(self._shingles[opens], minlength=count)
        closings = np.bincount(self._shingles[closes], minlength=count)
        opened_by = np.zeros(count, dtype=np.intp)
        opened_by[self._shingles[opens]] = owners[opens]
        # A greeting or a footer starts or ends many strings, and a window's edge only its own.
        ends_alone = np.zeros(len(tokens.lengths), dtype=bool)
        ends_alone[owners[closes]] = closings[self._shingles[closes]] == 1
        found = (openings[self._shingles] == 1) & ~opens & ends_alone[owners]
        earlier, later, places = owners[found], opened_by[self._shingles[found]], places[found]
        overlaps = tokens.bounds[earlier + 1] - places
        starts = tokens.bounds[later]
        compared = np.minimum(overlaps, tokens.lengths[later])
        same = tokens.hashes.between(places, places + overlaps) == tokens.hashes.between(
            starts, starts + compared
        )
        chosen = np.flatnonzero(same & (overlaps < tokens.lengths[later]) & (earlier != later))
        for side in (earlier, later):
            chosen = chosen[np.argsort(-overlaps[chosen], kind="stable")]
            chosen = chosen[np.unique(side[chosen], return_index=True)[1]]
        in_place = int(np.sum(openings == 2) + np.sum(closings == 2))
        if not shifted_beyond_chance(len(chosen), in_place):
            chosen = chosen[overlaps[chosen] >= 2 * self._length]
            if len(chosen) < _FEWEST_STEPS + _TIMES_IN_PLACE * in_place:
                return None
        return Steps(earlier[chosen], later[chosen], (places - tokens.bounds[earlier])[chosen])
