"""The scores as one offline page or a notebook's cell, and the calibration picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from knowable.findings import Value
from knowable.findings.scorecard import Scorecard
from knowable.reports.html import render
from knowable.reports.markup import Html
from knowable.reports.score_layout import blocks
from knowable.stats.estimates import View

# Where an axis of chances may end. For a rare outcome, one that ran to 1 would be nearly empty.
_AXIS_ENDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 0.75, 1)
_TICKS = 5
# Three panels fit across a page.
_MOST_ACROSS = 3
# A longer name would run into the next panel.
_LONGEST_TITLE = 46
_SHOWN = {
    "calibration-intercept": "Intercept",
    "calibration-slope": "Slope",
    "observed-expected": "Observed / expected",
}


@dataclass(frozen=True)
class Panel:
    """The calibration of one target on one test set."""

    scores: Scorecard

    @property
    def title(self) -> str:
        named = f"Calibration for {self.scores.target}"
        title = ", ".join(filter(None, [named, self.scores.side]))
        return title if len(title) <= _LONGEST_TITLE else f"{title[: _LONGEST_TITLE - 3]}..."

    @property
    def end(self) -> float:
        """Where both axes end."""
        bins = [one for curve in self.scores.curves for one in curve.bins]
        highest = max(max(one.predicted, one.observed.value or 0) for one in bins)
        # An interval may reach past the end, but not every one should.
        return next((end for end in _AXIS_ENDS if 1.1 * highest <= end), 1)

    @property
    def ticks(self) -> list[float]:
        return [self.end * step / _TICKS for step in range(_TICKS + 1)]

    @property
    def figures(self) -> list[tuple[str, Value]]:
        """The intercept, slope and ratio of the first curve, counted as the curve is."""
        figures: list[tuple[str, Value]] = []
        for metric in self.scores.metrics:
            view: View | None = metric.aggregated if self.scores.aggregate else metric.by_row
            if view and metric.metric in _SHOWN:
                figures.append((_SHOWN[metric.metric], view.estimate))
        return figures


def to_html(scores: Scorecard, *, show_ids: bool, whole_page: bool = True) -> str:
    return render(
        "scores_page.html" if whole_page else "scores.html",
        Html(show_ids=show_ids),
        blocks=[(type(block).__name__, block) for block in blocks(scores)],
        panel_of=Panel,
    )


def to_svg(scores: Scorecard) -> str:
    panels: Sequence[Panel] = [Panel(part) for part in scores.with_parts() if part.curves]
    across = min(len(panels), _MOST_ACROSS)
    down = ceil(len(panels) / across)
    return render("calibration.svg", Html(show_ids=False), panels=panels, across=across, down=down)
