"""The features that can be made from a column and a statistic of its group, with their words."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knowable.stats.variables import Floats

from .groups import Summary


@dataclass(frozen=True)
class Form:
    says: str
    """Words about `{source}` and `{rows}`, the rows of its group."""
    statistic: str
    """What it needs of the whole group."""
    function: Callable[[Summary], Floats]

    def compute(self, summary: Summary) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.function(summary)
        return np.where(np.isfinite(values), values, np.nan)


def _of(statistic: str, says: str, function: Callable[[Floats, Floats], Floats]) -> Form:
    """`function` takes the source and the statistic."""
    words = says.replace("{statistic}", statistic)
    return Form(words, statistic, lambda summary: function(summary.values, summary[statistic]))


def _z_score(summary: Summary, spread: str) -> Floats:
    return (summary.values - summary["mean"]) / summary[spread]


def _min_max(summary: Summary) -> Floats:
    return (summary.values - summary["minimum"]) / summary["range"]


def _robust(summary: Summary) -> Floats:
    spread = summary.quantile(0.75) - summary.quantile(0.25)
    return (summary.values - summary["median"]) / spread


def _rank(summary: Summary, ties: str, descending: bool, scale: str) -> Floats:
    ranks, top = (summary.negated if descending else summary).ranks[ties]
    if scale == "percent_rank":
        return (ranks - 1) / (top - 1)
    return ranks / top if scale == "share" else ranks


_LEVELS = ("mean", "median", "maximum", "minimum", "last value", "sum")
_SPREADS = ("standard deviation", "population standard deviation")
_RELATIVE: dict[str, Callable[[Floats, Floats], Floats]] = {
    "{source} less its {statistic} over {rows}": lambda x, level: x - level,
    "the {statistic} of {source} over {rows}, less {source}": lambda x, level: level - x,
    "{source} as a share of its {statistic} over {rows}": lambda x, level: x / level,
    "{source} as a percentage of its {statistic} over {rows}": lambda x, level: 100 * x / level,
    "{source} relative to its {statistic} over {rows}": lambda x, level: x / level - 1,
}

COUNT = _of("count", "the count of {rows}", lambda _, count: count)
AGGREGATES = (
    *(
        _of(statistic, "the {statistic} of {source} over {rows}", lambda _, value: value)
        for statistic in (*_LEVELS, *_SPREADS, "variance", "range")
    ),
    replace(COUNT, says="the count of {source} over {rows}"),
)
"""The forms that are the same on all rows of a group."""

RELATIVE = (
    *(
        Form("a z-score of {source} over {rows}", "mean", partial(_z_score, spread=spread))
        for spread in _SPREADS
    ),
    *(_of(level, says, function) for level in _LEVELS for says, function in _RELATIVE.items()),
    *(_of(spread, "{source} over its {statistic} in {rows}", np.divide) for spread in _SPREADS),
    Form("a min-max scaling of {source} over {rows}", "range", _min_max),
    Form("a robust scaling of {source} over {rows}", "rank", _robust),
    *(
        Form(
            "the rank of {source} among {rows}",
            "rank",
            partial(_rank, ties=ties, descending=descending, scale=scale),
        )
        for ties in ("average", "min", "max", "first", "dense")
        for descending in (False, True)
        for scale in ("rank", "share", *["percent_rank"] * (ties == "min"))
    ),
)
"""The forms that rise or fall with their source within a group."""
