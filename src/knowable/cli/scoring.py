"""The command that scores predictions."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import knowable
from knowable.cli.options import Metric, StudyOrTable
from knowable.cli.outputs import Format, Formatted, ShowIds, as_json
from knowable.cli.terminal import width, working


def score(
    source: StudyOrTable,
    declared: dict[str, Any],
    prediction: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The predictions, once for each target. Twice to compare."),
    ] = None,
    metric: Metric = None,
    threshold: Annotated[
        float | None, Option(help="The score from which a row counts as positive. Default: 0.5.")
    ] = None,
    aggregate: Annotated[
        str | None,
        Option(
            metavar="mean|max",
            help="Roll an entity's predictions up to one. It is positive if any of its rows is.",
        ),
    ] = None,
    predicts: Annotated[
        str | None,
        Option(
            metavar="risk|survival",
            help="With --follow-up: what a higher prediction means more of. Default: risk.",
        ),
    ] = None,
    alert_time: Annotated[
        str | None, Option(metavar="COLUMN", help="When the model alerted.")
    ] = None,
    outcome_time: Annotated[
        str | None, Option(metavar="COLUMN", help="When the outcome came.")
    ] = None,
    form: Formatted = Format.TEXT,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the scores as one page.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the calibration, as SVG or PNG.")
    ] = None,
    show_ids: ShowIds = False,
) -> None:
    """Score predictions by row and by entity, with intervals that respect clusters.

    For survival, give --target EVENT --follow-up TIME. --horizon then adds the AUC at that time, as
    a bare number in the follow-up's own unit, or as a length such as 5y with --time-unit.
    """
    if html and plot and html.resolve() == plot.resolve():
        raise typer.BadParameter("Give --html and --plot different files.")
    choices: dict[str, Any] = {"aggregate": aggregate, "predicts": predicts}
    with working():
        scores = knowable.score(
            source,
            prediction,
            metric=metric,
            threshold=threshold,
            alert_time=alert_time,
            outcome_time=outcome_time,
            **choices,
            **declared,
        )
        if plot:
            scores.write_plot(plot)
        if html:
            scores.to_html(html, show_ids=show_ids)
        if form is Format.JSON:
            shown = as_json(scores.to_dict(show_ids=show_ids))
        else:
            shown = scores.to_text(width())
    typer.echo(shown)
