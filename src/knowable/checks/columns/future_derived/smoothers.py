"""The usual smoothers that read a whole series, each with one setting to be found.

Their weights never quite end, so on a short series no filter of fixed length gives them. They are
computed here as their libraries compute them, up to each entity's ends.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import scipy

from knowable.findings import Figure, Name, Text
from knowable.stats.variables import Floats, Ints, Mask, Variable

from .filter_fit import trends
from .formula import FEWEST_ROWS, agrees, tolerance
from .series import Series

# A setting is sought on at most this many rows, among the entities of a few lengths, for speed.
_ROWS_SEARCHED = 1500
_LENGTHS_SEARCHED = 3
# Where the search cuts a long entity short, it ignores this share of the rows before the cut.
_SHARE_BEFORE_CUT = 0.3
# Each kind is tried at this many settings, and the closest kinds are then tuned.
_SETTINGS_TRIED = 9
_KINDS_TUNED = 5
# The right kind at a rough setting is out by less than this share of what the smoother takes away.
_WORTH_TUNING = 0.6
# A tuned setting, and a banded system with a large penalty, keep about six digits.
_TUNING_ERROR = 1e-6
# The seasons that are decomposed: of days in a week or a month, of months, hours, weeks and days.
_PERIODS = (*range(2, 15), 24, 28, 30, 48, 52, 168, 365)


@dataclass(frozen=True)
class _Kind:
    says: str
    """Words about `{source}` and `{setting}`."""
    run: Callable[[Floats, float], Floats]
    """Smooths each row of a matrix of entities with one length."""
    settings: tuple[float, ...]
    """The lowest and the highest setting, or else all that are allowed."""

    @property
    def is_tuned(self) -> bool:
        return len(self.settings) == 2


@dataclass(frozen=True, eq=False)
class Smoother:
    kind: _Kind
    setting: float
    is_residual: bool

    def describe(self, source: Name) -> Text:
        digits = len(f"{round(self.setting, 3):f}".rstrip("0").partition(".")[2])
        says = Text(self.kind.says, source=source, setting=Figure(self.setting, digits))
        return Text("{source} less {says}", source=source, says=says) if self.is_residual else says

    def apply(self, series: Series, values: Floats) -> Floats:
        computed = np.full(len(values), np.nan)
        for rows in _by_length(series):
            computed[rows] = self.kind.run(values[rows], self.setting)
        return values - computed if self.is_residual else computed


def find_smoother(
    series: Series, column: Variable, source: Variable, of_labels: bool
) -> tuple[Smoother, Mask, int, float] | None:
    """The smoother, or its residual, that comes closest, the rows that it gives and misses, and its error.

    A smoother `of_labels` leaks even if it reads no further than its own row.
    """
    kinds = _KINDS + _TRAILING_KINDS if of_labels else _KINDS
    parts, judged = _parts_searched(series, column, source)
    if judged.sum() < FEWEST_ROWS:
        return None
    cells, rows = [source.values[part] for part in parts], np.concatenate(parts, axis=None)[judged]
    raw = source.values[rows]
    tuned = [
        (*_closest(kinds, cells, judged, trend[rows], raw), is_residual)
        for is_residual, trend in trends(series, column.values, source.values).items()
    ]
    if not tuned:
        return None
    error, kind, setting, is_residual = min(tuned, key=lambda each: each[0])
    floor = _TUNING_ERROR * raw.std()
    # The source may have been rounded after it was smoothed, and the weights' sizes add up to about 1.
    lost = 0.0 if source.whole else 2 * float(np.median(tolerance(source)[rows]))
    rounding = float(np.median(tolerance(column)[rows]))
    if np.isinf(error):
        return None
    # A setting that was tuned to rounded cells is a little out, and so is what it gives.
    slack = floor + error / 2 + (lost if error > 0.65 * rounding + floor else 0)
    smoother = Smoother(kind, setting, is_residual)
    computed = smoother.apply(series, source.values)
    comparable = ~np.isnan(computed) & ~column.missing
    same = agrees(column, computed, comparable, slack)[0]
    same &= error <= floor + rounding + lost
    return smoother, same, int(comparable.sum() - same.sum()), error


def _closest(
    kinds: Sequence[_Kind], cells: list[Floats], judged: Mask, trend: Floats, raw: Floats
) -> tuple[float, _Kind, float]:
    """The root mean square error of the best kind, that kind, and its setting."""

    def errors(kind: _Kind, setting: float) -> Floats:
        computed = np.concatenate([kind.run(part, setting) for part in cells], axis=None)
        return np.asarray(computed[judged] - trend)

    def error(kind: _Kind, setting: float) -> float:
        left = errors(kind, setting)
        left = left[~np.isnan(left)]
        return float(np.sqrt(np.mean(left**2))) if len(left) >= FEWEST_ROWS else np.inf

    def tune(kind: _Kind, start: float) -> float:
        if not kind.is_tuned:
            return start
        found = scipy.optimize.least_squares(
            lambda log: np.nan_to_num(errors(kind, np.exp(log[0]))) / (trend.std() or 1),
            np.clip(np.log(start), *np.log(kind.settings) + np.array([1e-6, -1e-6])),
            bounds=np.log(kind.settings),
            gtol=None,
            max_nfev=15,
        )
        return float(np.exp(found.x[0]))

    rough = []
    for kind in kinds:
        settings = kind.settings
        if kind.is_tuned:
            settings = tuple(np.geomspace(settings[0], settings[1], _SETTINGS_TRIED))
        least, setting = min((error(kind, setting), setting) for setting in settings)
        rough.append((least, kind, setting))
    rough.sort(key=lambda each: each[0])
    if rough[0][0] > _WORTH_TUNING * np.std(raw - trend):
        return rough[0]
    tuned = [(kind, tune(kind, setting)) for _, kind, setting in rough[:_KINDS_TUNED]]
    return min(((error(*each), *each) for each in tuned), key=lambda each: each[0])


def _parts_searched(series: Series, column: Variable, source: Variable) -> tuple[list[Ints], Mask]:
    """Matrices of the positions of some entities with no gaps, and which of their cells to judge."""
    whole = [rows[~source.missing[rows].any(axis=1)] for rows in _by_length(series)]
    whole.sort(key=lambda rows: -int(np.sum(~column.missing[rows])))
    parts, judged = [], []
    for rows in whole[:_LENGTHS_SEARCHED]:
        part = rows[: max(1, _ROWS_SEARCHED // rows.shape[1]), :_ROWS_SEARCHED]
        counts = ~column.missing[part]
        if part.shape[1] < rows.shape[1]:
            counts[:, -int(_SHARE_BEFORE_CUT * _ROWS_SEARCHED) :] = False
        parts.append(part)
        judged.append(counts)
    return parts, np.concatenate(judged, axis=None)


def _by_length(series: Series) -> Iterator[Ints]:
    """For each length of entity, a matrix of positions with one entity in each row."""
    starts = np.flatnonzero(series.before == 0)
    lengths = series.after[starts] + 1
    for length in np.unique(lengths):
        yield starts[lengths == length][:, None] + np.arange(length)


def _forwards(cells: Floats, span: float, adjust: bool) -> Floats:
    """pandas' `ewm(span=span, adjust=adjust).mean()`."""
    alpha = 2 / (span + 1)
    decayed = partial(scipy.signal.lfilter, [alpha], [1, alpha - 1])
    if adjust:
        return np.asarray(decayed(cells) / decayed(np.ones(cells.shape[1])))
    return np.asarray(decayed(cells - cells[:, :1]) + cells[:, :1])


def _backwards(cells: Floats, span: float, adjust: bool) -> Floats:
    return _forwards(cells[:, ::-1], span, adjust)[:, ::-1]


def _there_and_back(cells: Floats, span: float, adjust: bool) -> Floats:
    return _backwards(_forwards(cells, span, adjust), span, adjust)


def _mean_of_both_ways(cells: Floats, span: float, adjust: bool) -> Floats:
    return (_forwards(cells, span, adjust) + _backwards(cells, span, adjust)) / 2


def _hodrick_prescott(cells: Floats, penalty: float) -> Floats:
    """Solves (I + penalty * D'D) trend = cells, where D takes second differences."""
    count = cells.shape[1]
    if count < 3:
        return np.full(cells.shape, np.nan)
    bands = np.zeros((3, count))
    for band, products in enumerate(([1, 4, 1], [-2, -2], [1])):
        bands[band, : count - band] = penalty * np.convolve(np.ones(count - 2), products)
    bands[0] += 1
    level = cells[:, :1]
    solved = scipy.linalg.solveh_banded(bands, (cells - level).T, lower=True, check_finite=False)
    return np.asarray(solved.T + level)


@lru_cache(maxsize=128)
def _butterworth_sections(order: int, cutoff: float) -> Floats:
    return np.asarray(scipy.signal.butter(order, cutoff, output="sos"))


def _butterworth(cells: Floats, cutoff: float, order: int) -> Floats:
    # scipy pads each end by this many rows, and refuses a shorter series.
    if cells.shape[1] <= 3 * (order + 1):
        return np.full(cells.shape, np.nan)
    return np.asarray(scipy.signal.sosfiltfilt(_butterworth_sections(order, cutoff), cells))


def _gaussian(cells: Floats, sigma: float, mode: str) -> Floats:
    return np.asarray(scipy.ndimage.gaussian_filter1d(cells, sigma, mode=mode))


def _decomposed(cells: Floats, setting: float, trend: bool, season: bool) -> Floats:
    """Parts of the classical additive decomposition, which statsmodels has as `seasonal_decompose`."""
    period = int(setting)
    if cells.shape[1] < 2 * period:
        return np.full(cells.shape, np.nan)
    weights = np.ones(period) if period % 2 else np.convolve(np.ones(period), [0.5, 0.5])
    moving = scipy.ndimage.correlate1d(cells, weights / period)
    moving[:, : period // 2] = moving[:, -(period // 2) :] = np.nan
    cycles = np.pad(cells - moving, ((0, 0), (0, -cells.shape[1] % period)), constant_values=np.nan)
    cycles = cycles.reshape(len(cells), -1, period)
    means = np.nansum(cycles, axis=1) / np.maximum(1, np.sum(~np.isnan(cycles), axis=1))
    seasonal = (means - means.mean(axis=1, keepdims=True))[:, np.arange(cells.shape[1]) % period]
    if not trend:
        return np.asarray(cells - seasonal)
    return np.asarray(moving + seasonal if season else moving)


_EXPONENTIAL = {
    "run backwards in time": _backwards,
    "run forwards and then backwards": _there_and_back,
    "averaged over both directions": _mean_of_both_ways,
}
_DECOMPOSED = {
    "the trend of {source} in a": (True, False),
    "the trend and season of {source} in a": (True, True),
    "{source} adjusted by a": (False, True),
}
_SPANS = (1.2, 400)
_TRAILING_KINDS = tuple(
    _Kind(
        "an exponential moving average (span {setting}) of {source}",
        partial(_forwards, adjust=adjust),
        _SPANS,
    )
    for adjust in (True, False)
)
_KINDS = (
    _Kind("the Hodrick-Prescott trend (lambda {setting}) of {source}", _hodrick_prescott, (1, 1e9)),
    *(
        _Kind(
            f"an exponential moving average (span {{setting}}, {way}) of {{source}}",
            partial(run, adjust=adjust),
            _SPANS,
        )
        for way, run in _EXPONENTIAL.items()
        for adjust in (True, False)
    ),
    *(
        _Kind(
            f"a two-way Butterworth filter (filtfilt, order {order}, cut-off {{setting}}) of {{source}}",
            partial(_butterworth, order=order),
            (0.01, 0.8),
        )
        for order in (1, 2, 3, 4, 5, 6, 8)
    ),
    *(
        _Kind(
            "a Gaussian filter (sigma {setting}) of {source}",
            partial(_gaussian, mode=mode),
            (0.5, 60),
        )
        for mode in ("reflect", "nearest")
    ),
    *(
        _Kind(
            f"{part} seasonal decomposition with period {{setting}}",
            partial(_decomposed, trend=trend, season=season),
            _PERIODS,
        )
        for part, (trend, season) in _DECOMPOSED.items()
    ),
)
