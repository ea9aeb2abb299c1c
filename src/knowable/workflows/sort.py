"""Put each column in its bin by what it means."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from knowable.errors import InputError
from knowable.findings import Name, Text, Verdict
from knowable.output import refuse_input, replacing
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.study import ColumnSpec, Location, Study, StudyKeys, StudyOrTable, as_study
from knowable.study.editing import with_bins
from knowable.study.loading import is_study_file, read_toml
from knowable.study.writing import to_toml
from knowable.tables import Data
from knowable.workflows.model_option import Dictionary, sorter_for
from knowable.workflows.privacy import guarded, shown_notes
from knowable.workflows.sorting.documents import Names
from knowable.workflows.sorting.offline import guess_bins, screen_columns
from knowable.workflows.sorting.proposals import (
    describe,
    notes_on_answers,
    notes_on_dictionary,
    open_columns,
    study_with,
    with_proposals,
)
from knowable.workflows.sorting.replies import Answers, read_answers
from knowable.workflows.sorting.request import make_request
from knowable.workflows.sorting.summary import Sorted


def sort(
    data: StudyOrTable,
    output: Location | None = None,
    *,
    dictionary: Dictionary | None = None,
    model: str | None = None,
    prompt: bool = False,
    answers: Location | None = None,
    seed: int = 0,
    **declared: Unpack[StudyKeys],
) -> Sorted:
    """Propose a bin for each feature that no person has sorted. Nothing is sent without `model`.

    With neither `model` nor `answers`, it guesses from names, descriptions and the column checks.

    Args:
        data: A `Study`, the path of a study file or of a table, or a frame.
        output: A study file to write, or whose `[columns]` to update.
        dictionary: The columns' descriptions: a table, Markdown or text file, a frame, or a dict.
        model: A language model behind the OpenAI-compatible endpoint in `OPENAI_BASE_URL`.
        prompt: Whether only to give the request, as `.prompt`, for a colleague or an assistant.
        answers: A file with the reply to that request.
        seed: Decides the samples of the column checks.
        declared: Keys of the study, such as `target` and `question`.

    Example, on the files that `demo` writes:
        >>> result = knowable.sort("knowable-demo/leaky-stays.csv", target="readmitted", prompt=True)
        >>> '{"name": "age", "type": "number"}' in result.prompt
        True
    """
    if (model is not None) + prompt + (answers is not None) > 1:
        raise InputError("Give just one of --model, --prompt and --answers.")
    if prompt and output is not None:
        raise InputError("--prompt sorts nothing yet. Give -o later, with --answers.")
    file = None if output is None else Path(output)
    study = _study(data, file, declared)
    sorter = sorter_for(model, dictionary, study) if model is not None else None
    with guarded(study):
        # A file that cannot be written is found out before a model is paid.
        text = _text_to_update(data, study, file, declared) if file else ""
        loaded = load_data(study, seed=seed)
        if not loaded.examples.features:
            raise InputError("The table has no feature to sort: each of its columns has a role.")
        columns, request = open_columns(loaded), None
        if not columns:
            found = Answers(notes=[Text("A person has sorted every feature, and those bins stay.")])
        elif sorter:
            found = sorter.answers_or_error(loaded)
        elif answers is not None:
            names = Names([column.name for column in loaded.examples.table.columns])
            found = read_answers(Path(answers), [column.name for column in columns], names)
            found.notes += notes_on_answers(columns, found)
        elif prompt:
            found, request = Answers(), make_request(loaded, columns, describe(loaded, dictionary))
        else:
            found = _guesses(loaded, dictionary)
        bins = with_proposals(loaded, found.bins)
        if file:
            _write(file, text, loaded, bins)
        return Sorted(
            study=study_with(study, loaded, bins),
            columns=bins,
            notes=shown_notes(study, found.notes),
            prompt=request.prompt if request else None,
            failure=found.failure,
            written=file,
        )


def _study(data: StudyOrTable, file: Path | None, declared: Mapping[str, Any]) -> Study:
    """A table is sorted under the study file that is to be updated, with its roles and its bins."""
    if file and not is_study_file(file):
        raise InputError(f"sort writes a study file, whose name ends in .toml, and not {file}.")
    study = as_study(data, **declared)
    if not (file and file.is_file()) or (is_study_file(data) and file.samefile(str(data))):
        return study
    page = read_toml(file)
    if isinstance(examples := page.setdefault("examples", {}), dict):
        examples.setdefault("source", {})
    existing = Study.from_dict(page, file)
    own = study.columns or {}
    by_people = {name: spec for name, spec in own.items() if not spec.is_open}
    keys = study.declared() | {"columns": own | (existing.columns or {}) | by_people}
    return as_study(existing, **keys).also_naming(study.named_files)


def _text_to_update(
    data: StudyOrTable, study: Study, file: Path, declared: Mapping[str, Any]
) -> str:
    if not file.is_file():
        refuse_input(file, Inputs(study))
    elif (text := file.read_bytes().decode()).strip():
        return text
    # A copy beside the original has the same paths, and so can keep its comments.
    if is_study_file(data) and not declared:
        original = Path(str(data))
        if original.resolve().parent == file.resolve().parent:
            return original.read_bytes().decode()
    return to_toml(study, file.parent, {})


def _write(file: Path, text: str, data: Data, bins: Mapping[str, ColumnSpec]) -> None:
    def column_of(key: str) -> str:
        column = None if key in bins else data.examples.table.find(key)
        return column.name if column else key

    updated = with_bins(text, bins, column_of, data.study.question)
    with replacing(file) as draft:
        draft.write_bytes(updated.encode())


def _guesses(data: Data, dictionary: Dictionary | None) -> Answers:
    columns, descriptions = open_columns(data), describe(data, dictionary)
    report = screen_columns(data)
    guesses = guess_bins(data, columns, descriptions, report)
    says = (
        "No model was named, so nothing was sent. These are guesses from single words and from the "
        "column checks. To sort by meaning, give --model, or --prompt and then --answers."
    )
    notes = [Text(says), *notes_on_dictionary(columns, descriptions)]
    if not data.examples.target:
        notes.append(Text("Give --target, and the column checks will run too."))
    notes += {repr(f.says): f.says for f in report if f.verdict is Verdict.UNCHECKED}.values()
    unsorted = {column.name for column in columns} - guesses.keys()
    if leans_on := tuple(Name(name) for name in report.ask_first if name in unsorted):
        notes.append(
            Text("Ask first about {names}: the score leans on {names:it|them}.", names=leans_on)
        )
    return Answers(guesses, notes=notes)
