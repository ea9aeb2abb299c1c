"""Proposes ways to combine parts into one number, from the plainest on. `links` then tests each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import log2

import numpy as np

from knowable.findings import Text
from knowable.stats.variables import Floats, Ints

from ..search import spread
from .links import Wanted
from .parts import Part

_OF_ONE: dict[str, Callable[[Floats], Floats]] = {
    "the logarithm of {a}": np.log,
    "the logarithm of 1 + {a}": np.log1p,
    "the square root of {a}": np.sqrt,
    "the square of {a}": np.square,
    "the size of {a}": np.abs,
}
_OF_TWO: dict[str, Callable[[Floats, Floats], Floats]] = {
    "{a} / {b}": np.divide,
    "{a} - {b}": np.subtract,
    "{a} + {b}": np.add,
    "{a} * {b}": np.multiply,
    "{a} / the square of {b}": lambda a, b: a / b**2,
    "{a} / (1 + {b})": lambda a, b: a / (1 + b),
    "the greater of {a} and {b}": np.fmax,
    "the lesser of {a} and {b}": np.fmin,
    "{a}, or else {b}": lambda a, b: np.where(np.isnan(a), b, a),
}
# All pairs are tried on this many rows, on which an unrelated one hardly ever lies near a line.
_ROWS_FOR_PAIRS = 16
_LEAST_CORRELATION = 0.98
# Several parts often hold nearly the same number, so a few pairs are tested on every row.
_BEST_PAIRS = 12


@dataclass(frozen=True)
class Form:
    words: Text
    parts: Sequence[Part]
    combine: Callable[..., Floats]
    """It takes the values of each part."""
    bits: float
    """What it takes to say which of all such forms it is."""
    subtracts: bool = False
    """Whether one part can undo what another one knows."""

    def of(self, values: Sequence[Floats]) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.combine(*values), dtype=float)


def single_parts(parts: Sequence[Part]) -> Iterator[Form]:
    return (Form(part.words, [part], lambda a: a, log2(len(parts))) for part in parts)


def transforms_and_pairs(wanted: Wanted, parts: Sequence[Part], rows: Ints) -> Iterator[Form]:
    """Those that lie nearest to a line with the feature, on a few of the `rows`."""
    few = _telling_rows(wanted, rows)
    parts = [part for part in parts if not part.is_category]
    if not parts or not np.ptp(wanted.values[few]):
        return
    values, y = np.array([part.values[few] for part in parts]), wanted.values[few]
    for says, transform in _OF_ONE.items():
        with np.errstate(all="ignore"):
            closeness = _correlations(transform(values), y)
        for a in _best(closeness):
            bits = log2(len(parts) * len(_OF_ONE))
            yield Form(Text(says, a=parts[a].words), [parts[a]], transform, bits)
    with np.errstate(all="ignore"):
        closeness = np.array(
            [_correlations(way(values[:, None], values[None]), y) for way in _OF_TWO.values()]
        )
    closeness[:, range(len(parts)), range(len(parts))] = 0
    for best in _best(closeness.ravel()):
        way, a, b = map(int, np.unravel_index(best, closeness.shape))
        says, combine = list(_OF_TWO.items())[way]
        words = Text(says, a=as_a_term(parts[a]), b=as_a_term(parts[b]))
        yield Form(
            words, [parts[a], parts[b]], combine, log2(closeness.size), combine is np.subtract
        )


def as_a_term(part: Part) -> Text:
    return part.words if part.feature else Text("({words})", words=part.words)


def _telling_rows(wanted: Wanted, rows: Ints) -> Ints:
    """Rows over the feature's whole range. Its commonest value may be a fill, and its ends caps."""
    rows = rows[~np.isnan(wanted.values[rows])]
    if not wanted.has_few_levels:
        doubtful = wanted.levels[[0, int(wanted.counts.argmax()), -1]]
        rows = rows[~np.isin(wanted.values[rows], doubtful)]
    by_value = rows[np.argsort(wanted.values[rows], kind="stable")]
    each_value = by_value[np.unique(wanted.values[by_value], return_index=True)[1]]
    rare = spread(each_value, _ROWS_FOR_PAIRS // 2)
    return np.unique(rare + spread(by_value, _ROWS_FOR_PAIRS - len(rare)))


def _correlations(x: Floats, y: Floats) -> Floats:
    """Along the last axis of `x`. One that goes against the feature ranks just behind its opposite."""
    x, y = x - x.mean(axis=-1, keepdims=True), y - y.mean()
    correlations = np.nan_to_num(
        x @ y / np.sqrt(np.einsum("...i,...i", x, x) * (y @ y)), posinf=0, neginf=0
    )
    return np.asarray(np.abs(correlations).round(9) - 1e-10 * (correlations < 0))


def _best(closeness: Floats) -> list[int]:
    close = np.flatnonzero(closeness >= _LEAST_CORRELATION)
    return list(close[np.argsort(-closeness[close], kind="stable")][:_BEST_PAIRS].tolist())
