"""Draft a study file from a table, for a person to correct."""

import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

import tomlkit
from tomlkit.items import Table

from knowable.engines.billing import one_bill
from knowable.errors import InputError
from knowable.findings import in_words
from knowable.output import refuse_input, replacing
from knowable.reports.page import printable
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.study import Location, Study, StudyKeys, StudyOrTable, as_study
from knowable.study.editing import CONFIRMING
from knowable.study.writing import as_entry, as_key, as_string, inline
from knowable.tables import Data
from knowable.tables.column_names import hint
from knowable.workflows.model_option import Dictionary, sorter_for
from knowable.workflows.privacy import guarded
from knowable.workflows.role_guesses import Guess, guess_roles
from knowable.workflows.sorting.offline import as_remark, screen_columns, signs_by_column
from knowable.workflows.sorting.proposals import Sorter, with_proposals
from knowable.workflows.sorting.replies import Answers

_BINS = (
    "Sort each column by asking when it gets its value. before: known before the moment. "
    "at: fixed at the moment itself. after: filled in or overwritten later. future: computed from "
    "later rows. unsure: nobody knows yet. List those that are after or future in examples.ignore."
)


def init(
    data: StudyOrTable,
    output: Location | None = None,
    *,
    model: str | None = None,
    dictionary: Dictionary | None = None,
    **declared: Unpack[StudyKeys],
) -> str:
    """A commented study for the table `data`. It is also written to `output`, which must be new.

    What `declared` does not give is guessed, and every column starts as `unsure`, or in the bin
    that `model` proposes. That and `dictionary` are as for `sort`.

    Example, on the files that `demo` writes:
        >>> draft = knowable.init("knowable-demo/leaky-stays.csv", target="readmitted")
        >>> 'entity = "patient"' in draft
        True
    """
    if output is not None and Path(output).is_file():
        raise InputError(f"{output} already exists. Choose another name, or remove it first.")
    study = as_study(data, **declared)
    sorter = sorter_for(model, dictionary, study)
    with guarded(study), one_bill(study.max_gigabytes):
        loaded = load_data(study)
        if output is not None and loaded.sources.image_examples:
            refuse_input(Path(output), Inputs(loaded.study))
        text = _draft(study, loaded, Path(output or "study.toml").parent, sorter)
    if output is not None:
        with replacing(Path(output)) as draft:
            draft.write_text(text, encoding="utf-8")
    return text


def _draft(study: Study, data: Data, folder: Path, sorter: Sorter | None) -> str:
    guesses = guess_roles(data)
    study = as_study(study, **{key: guess.value for key, guess in guesses.items() if guess.sure})
    page = tomlkit.document()
    _comment(page, "A draft: check each line. Then run `knowable audit` on this file.")
    _top(page, study)
    page.add("examples", _examples(study, guesses, folder))
    for name in ("moment", "outcome"):
        if given := _written(getattr(study, name)):
            page.add(name, given)
    # The model of a study of images reads the pixels, so there are no columns to sort.
    if data.examples.features or not data.sources.image_examples:
        page.add("columns", _columns(load_data(study), sorter))
    return tomlkit.dumps(page)


def _top(page: tomlkit.TOMLDocument, study: Study) -> None:
    page.add(tomlkit.nl())
    page.add("question", as_string(study.question or ""))
    if study.privacy:
        page.add("privacy", study.privacy)
    _comment(
        page, "Whom is the model for? new-entities, later-times, new-entities-later or new-sites."
    )
    if study.claim:
        page.add("claim", study.claim.value)
    else:
        _comment(page, 'claim = "new-entities"')


def _examples(study: Study, guesses: Mapping[str, Guess], folder: Path) -> Table:
    def located(source: object) -> object:
        if isinstance(source, Mapping):
            return {side: located(one) for side, one in source.items()}
        if isinstance(source, Path):
            return Path(os.path.relpath(source, folder)).as_posix()
        return "examples.csv"

    table = tomlkit.table()
    given = {"source": located(study.examples.source)} | _written(study.examples)
    for key, value in given.items():
        if key in guesses:
            _comment(table, f"Guessed: {guesses[key].why}")
        table.add(key, inline(value))
    for key, guess in guesses.items():
        if not guess.sure:
            _comment(table, f"Perhaps: {guess.why}")
            table.add(tomlkit.comment(f"{key} = {tomlkit.item(guess.value).as_string()}"))
    if not study.examples.target:
        _comment(
            table, "Name the target, and draft again with --target to get each column's tells."
        )
    return table


def _columns(data: Data, sorter: Sorter | None) -> Table:
    examples = data.examples
    answers = sorter.answers_or_error(data) if sorter else Answers()
    bins, report = with_proposals(data, answers.bins), screen_columns(data)
    signs = signs_by_column(report)
    names = [column.name for column in examples.features]
    table = tomlkit.table()
    _comment(table, _BINS)
    if sorter:
        _comment(table, " ".join([*map(in_words, answers.notes), CONFIRMING]))
    for name in dict.fromkeys(names):
        remarks = list(map(as_remark, signs.get(name, ())))
        said = " ".join(remarks)
        if (
            found := hint(name, next(iter(examples.spec.labels), None), names)
        ) and found.suggests not in said:
            remarks.append(f"Its name suggests {found.suggests}.")
        if name in report.ask_first:
            remarks.append("Ask about this one first: the score leans on it.")
        if remarks:
            table.add(tomlkit.nl())
        for remark in remarks:
            _comment(table, remark)
        table.add(as_key(name), as_entry(bins[name]))
    return table


def _written(section: Any) -> dict[str, Any]:
    values = section.model_dump(mode="json", exclude_defaults=True, exclude={"source"})
    if set(values.get("entity", ())) == {"column"}:
        values["entity"] = values["entity"]["column"]
    return dict(values)


def _comment(container: Table | tomlkit.TOMLDocument, text: str) -> None:
    for line in textwrap.wrap(printable(text), 98, break_on_hyphens=False):
        container.add(tomlkit.comment(line))
