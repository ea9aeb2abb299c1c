"""The command that scores predictions."""

from typing import Annotated, Any

import typer
from typer import Option

import knowable
from knowable.cli.options import Metric, StudyOrTable
from knowable.cli.outputs import Format, Formatted, as_json
from knowable.cli.terminal import width, working


def score(
    source: StudyOrTable,
    declared: dict[str, Any],
    prediction: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The predictions. Give two to compare them."),
    ] = None,
    metric: Metric = None,
    threshold: Annotated[
        float, Option(help="The score from which a row counts as positive.")
    ] = 0.5,
    alert_time: Annotated[
        str | None, Option(metavar="COLUMN", help="When the model alerted.")
    ] = None,
    outcome_time: Annotated[
        str | None, Option(metavar="COLUMN", help="When the outcome came.")
    ] = None,
    form: Formatted = Format.TEXT,
) -> None:
    """Score predictions by row and by entity, with intervals that respect clusters."""
    if len(prediction or ()) > 2:
        raise typer.BadParameter("Give --prediction once, or twice to compare.")
    first, second, *_ = [*(prediction or []), None, None]
    with working():
        scores = knowable.score(
            source,
            first,
            against=second,
            metric=metric,
            threshold=threshold,
            alert_time=alert_time,
            outcome_time=outcome_time,
            **declared,
        )
        shown = as_json(scores.to_dict()) if form is Format.JSON else scores.to_text(width())
    typer.echo(shown)
