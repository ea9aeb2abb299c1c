"""Lays what a model or a guess proposes over a study's own bins. A person's bin always stays."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.sources.loading import Edited
from knowable.study import ColumnSpec, Study
from knowable.study.recipes import LATE_BINS, Unasked
from knowable.tables import Data
from knowable.workflows.model_option import Dictionary

from .asking import ask
from .dictionary import read_dictionary
from .endpoint import Endpoint
from .replies import Answers
from .request import make_request


class WithBins(NamedTuple):
    data: Data
    notes: list[Text]


@dataclass(frozen=True)
class Sorter:
    """A model, and the dictionary that it reads."""

    endpoint: Endpoint
    dictionary: Dictionary | None

    def answers(self, data: Data) -> Answers:
        """The bins of the features that no person has sorted, with notes on what is missing."""
        columns, descriptions = open_columns(data), describe(data, self.dictionary)
        answers = ask(self.endpoint, make_request(data, columns, descriptions))
        says = (
            "The model {model} was asked about {n:column}. It is told the question, and the names, "
            "types and descriptions of columns, and never a cell."
        )
        answers.notes = [
            Text(says, model=Name(self.endpoint.model), n=len(columns)),
            *notes_on_dictionary(columns, descriptions),
            *notes_on_answers(columns, answers),
            *answers.notes,
        ]
        if not data.study.question:
            says = "No question was given, so the model had to guess the moment. Give --question."
            answers.notes.append(Text(says))
        return answers

    def answers_or_error(self, data: Data) -> Answers:
        """For a command that has nothing else to give."""
        answers = self.answers(data)
        if answers.failure and not answers.bins:
            raise InputError(answers.failure)
        return answers

    def sorted(self, data: Data) -> WithBins:
        """The data under a study that has the model's bins. What it was never asked is marked so."""
        if not (columns := open_columns(data)):
            return WithBins(data, [Text("No feature is left for the model to sort.")])
        answers = self.answers(data)
        bins = with_proposals(data, answers.bins)
        for name in (column.name for column in columns if answers.failure):
            # An earlier doubt stands, but an earlier all-clear must not pass for today's.
            if name not in answers.bins and bins[name].bin not in LATE_BINS:
                lacking = {"bin": "unsure", "why": answers.failure, "by": "model"}
                bins[name] = Unasked.model_validate(bins[name].declared() | lacking)
        sources = Edited(data.sources, study_with(data.study, data, bins), data.examples.table)
        return WithBins(Data(sources, data.cv, data.seed), answers.notes)


def open_columns(data: Data) -> list[Column]:
    """The features that no person has sorted."""
    examples = data.examples
    columns = [c for c in examples.features if c not in examples.bins or examples.bins[c].is_open]
    counts = Counter(column.name for column in examples.table.columns)
    if twice := [column.name for column in columns if counts[column.name] > 1]:
        raise InputError(
            f"Several columns are called {twice[0]!r}, so no bin can name one. Rename them."
        )
    return columns


def describe(data: Data, dictionary: Dictionary | None) -> dict[str, str]:
    return read_dictionary(dictionary, [column.name for column in data.examples.table.columns])


def with_proposals(data: Data, proposed: Mapping[str, ColumnSpec]) -> dict[str, ColumnSpec]:
    """Every feature's entry. One with nothing new keeps what it had, or else is `unsure`."""
    entries = {}
    for column in data.examples.features:
        entry = data.examples.bins.get(column) or ColumnSpec(bin="unsure")
        if new := proposed.get(column.name):
            entry = entry.taking(new)
        entries[column.name] = entry
    return entries


def study_with(study: Study, data: Data, bins: Mapping[str, ColumnSpec]) -> Study:
    """`bins` are those of the features. The entries of other columns stay."""
    others = {column.name: spec for column, spec in data.examples.bins.items()}
    return study.model_copy(update={"columns": {**others, **bins}})


def notes_on_dictionary(columns: list[Column], descriptions: Mapping[str, str]) -> Iterator[Text]:
    lacking = tuple(Name(column.name) for column in columns if column.name not in descriptions)
    if descriptions and lacking:
        yield Text("The dictionary does not describe {columns}.", columns=lacking)


def notes_on_answers(columns: list[Column], answers: Answers) -> Iterator[Text]:
    if lacking := tuple(Name(c.name) for c in columns if c.name not in answers.bins):
        says = "There is no answer for {columns}." + (" {cause}" if answers.failure else "")
        yield Text(says, columns=lacking, cause=answers.failure)
    if unknown := tuple(map(Name, dict.fromkeys(answers.unknown))):
        says = "The table has no {names:column|columns} {names}, so what was said of {names:it|them} is ignored."
        yield Text(says, names=unknown)
