"""The options that several commands share. Most stand for the study key of the same name."""

import csv
import inspect
import io
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from knowable.cli.help import CHECKS, READING, STUDY

StudyOrTable = Annotated[
    Path,
    Argument(metavar="STUDY|TABLE", help="A study file (.toml), a table, or a folder of images."),
]
Only = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Run only these checks or families.", rich_help_panel=CHECKS),
]
Skip = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Leave out these checks or families.", rich_help_panel=CHECKS),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Decides samples and folds.")]
Metric = Annotated[
    str | None, Option(metavar="NAME", help="Such as auc, accuracy, brier, rmse or r2.")
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Have this language model, at OPENAI_BASE_URL, sort the columns. No cell is sent.",
        rich_help_panel=CHECKS,
    ),
]
Dictionary = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Column descriptions: a table, Markdown or text.",
        rich_help_panel=CHECKS,
    ),
]

# Help lists the options in this order, with those that a first audit needs at the top.
_DECLARING = {
    "target": "The column to predict. Repeat the option for several.",
    "entity": "The column that says whom or what a row is about, or several that say it together.",
    "time": "The column with the moment of prediction.",
    "split": "The column with train, validation, test or fold numbers.",
    "test": "A second table or folder, held out from the first.",
    "claim": "Whom the model is for: new-entities, later-times, new-entities-later or new-sites.",
    "ignore": "Columns that the model does not use.",
    "horizon": "How far ahead the label looks, such as 30d, 3mo, 1y or '5 rows'.",
    "key": "The columns that identify one row.",
    "groups": "Further columns whose values must not cross the split.",
    "site": "The columns with the hospital, shop or device. new-sites holds out the first.",
    "follow_up": "For survival: the column with the time to the event, or to censoring.",
    "positive": "The target's value that counts as positive; all others are negative.",
    "task": "classification or regression, if the target's values do not make it plain.",
    "entity_pattern": "A regular expression that picks the entity out of its column.",
    "question": "What is predicted, for whom and when, in a sentence.",
    "examples": "A table of examples, in place of the study's own.",
    "zone": "The clock in which zoned times are compared, such as UTC.",
    "privacy": "all-of-us hides row-level values and small counts.",
    "max_gigabytes": "The most that BigQuery may bill for one command. Default: 100.",
}
_READING = {
    "missing": "The spellings of a missing value, in place of the usual ones.",
    "date_format": "How dates are written, such as %d/%m/%Y; or excel, unix or unix-ms.",
    "time_unit": "The unit of times that are numbers, such as days.",
    "precision": "Whether times are a date or an instant.",
    "decimal": "The decimal mark, a point or a comma, where the numbers do not show it.",
    "encoding": "The text encoding, such as cp1252.",
    "delimiter": "The character between fields.",
    "quote": 'The quoting character, or "" for none.',
    "skip_rows": "The number of lines above the header.",
    "sheet": "The name or number of the spreadsheet's sheet.",
    "table": "The table to read from an SQLite or a DuckDB file, or the list of rows in JSON.",
    "query": "A SELECT that gives the examples from an SQLite or a DuckDB file.",
    "no_header": "The first line is a row. The columns are called column_1, column_2 and so on.",
    "header": "The first line holds the column names, although it looks like a row.",
}
_FLAGS = {"no_header", "header"}
# These take names between commas. A target does not, since its name may hold one, as "PM2,5" does.
_LISTS = {"entity", "site", "key", "groups", "ignore", "missing"}


def with_study_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` these options, and pass those that were set as its `declared`."""
    helps = _DECLARING | _READING

    @wraps(command)
    def collect(**arguments: Any) -> None:
        given = {name: value for name in helps if (value := arguments.pop(name)) is not None}
        command(**arguments, declared=_as_keys(given))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "declared"]
    shared = [_option(name, text) for name, text in helps.items()]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (own[0], *shared, *own[1:])]
    collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return collect


def _option(name: str, text: str) -> inspect.Parameter:
    option = partial(Option, help=text, rich_help_panel=READING if name in _READING else STUDY)
    annotation: Any
    if name in _FLAGS:
        annotation = Annotated[bool | None, option(f"--{name.replace('_', '-')}")]
    elif name in _LISTS:
        annotation = Annotated[list[str] | None, option(metavar="A,B")]
    elif name == "target":
        annotation = Annotated[list[str] | None, option(metavar="TEXT")]
    else:
        annotation = Annotated[str | None, option(metavar="TEXT")]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _as_keys(given: dict[str, Any]) -> dict[str, Any]:
    for name in given.keys() & _LISTS:
        given[name] = [item.strip() for items in given[name] for item in _listed(items)]
    if pattern := given.pop("entity_pattern", None):
        if "entity" not in given:
            raise typer.BadParameter("--entity-pattern needs --entity.")
        given["entity"] = {"column": given["entity"], "pattern": pattern}
    if follow_up := given.pop("follow_up", None):
        if len(given.get("target", ())) != 1:
            raise typer.BadParameter("--follow-up needs one --target, the column with the event.")
        given["target"] = {"time": follow_up, "event": given["target"][0]}
    if given.pop("no_header", None):
        if "header" in given:
            raise typer.BadParameter("Give --header or --no-header, not both.")
        given["header"] = False
    if "examples" in given:
        given["source"] = given.pop("examples")
    # `skip` alone is the audit's own option, for checks.
    if "skip_rows" in given:
        given["examples"] = {"skip": given.pop("skip_rows")}
    return given


def _listed(items: str) -> list[str]:
    """As in a CSV file, a name that holds a comma goes between double quotes."""
    if '"' not in items:
        return items.split(",")
    return [item for line in csv.reader(io.StringIO(items), skipinitialspace=True) for item in line]
