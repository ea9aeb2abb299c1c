"""From a study file, or from a table and options, to a `Study`."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from knowable.errors import InputError, suggest
from knowable.study.arrays import as_table
from knowable.study.model import ExamplesSpec, MomentSpec, Study
from knowable.study.recipes import OutcomeSpec
from knowable.study.roles_by_value import holds_values, index_beside, with_roles_as_columns
from knowable.study.values import Section

_SECTIONS: dict[str, type[Section]] = {
    "examples": ExamplesSpec,
    "moment": MomentSpec,
    "outcome": OutcomeSpec,
}
_SECTION_OF = {
    key: name for name, model in reversed(_SECTIONS.items()) for key in model.model_fields
}


def as_study(data: Any, test: object = None, **options: Any) -> Study:
    """The study that `data` holds or names, with `options` laid over it.

    An option is a top-level key of the study, or a key of [examples], [moment] or [outcome].
    """
    page: dict[str, Any]
    data = as_table(data)
    if is_study_file(data):
        data = Study.from_dict(read_toml(Path(data)), Path(data))
    if isinstance(data, Study):
        page = _declared(data)
    elif isinstance(data, Mapping) and data.keys() & {"examples", "omop", "meds"}:
        page = dict(data)
    else:
        page = {"examples": {"source": data}}
    # A file whose place an option takes is still the user's input.
    replaced = _files_named_in(data, page)
    own = _declared(page.get("examples", {})).get("source")
    given = options.get("source")
    source = own if given is None else given
    unseen = index_beside(source) if holds_values(options.get("y"), source) else []
    source, test, options = with_roles_as_columns(source, test, options)
    if test is not None:
        options["source"] = {"train": source, "test": test}
    elif source is not own:
        options["source"] = source
    for key, value in options.items():
        if value is None:
            continue
        if key in _SECTIONS:
            page[key] = _declared(page.get(key, {})) | _declared(value)
        elif key in Study.model_fields:
            page[key] = value
        elif section := _SECTION_OF.get(key):
            page[section] = _declared(page.get(section, {})) | {key: value}
        elif key == "cv":
            raise InputError("Only audit takes cv. Here, give each row's side or fold as split.")
        else:
            valid = [*Study.model_fields, *_SECTION_OF]
            raise InputError(f"Unknown option {key!r}. {suggest(key, valid)}")
    return _ignoring(Study.from_dict(page), unseen).also_naming(replaced)


def _ignoring(study: Study, names: list[str]) -> Study:
    spec = study.examples
    names = [name for name in names if name not in spec.named_columns]
    if not names or spec.features is not None:
        return study
    examples = spec.model_copy(update={"ignore": (*spec.ignore, *names)})
    return study.model_copy(update={"examples": examples})


def is_study_file(data: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml"


def _files_named_in(data: object, page: Mapping[str, Any]) -> tuple[Path, ...]:
    if isinstance(data, Study):
        return data.named_files
    source = _declared(page.get("examples", {})).get("source")
    return (Path(source),) if isinstance(source, str | os.PathLike) else ()


def _declared(section: Any) -> dict[str, Any]:
    if isinstance(section, Mapping):
        return dict(section)
    if not isinstance(section, Section):
        raise InputError(f"A section of a study is a table of keys, not {type(section).__name__}.")
    return section.declared()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put Windows paths and patterns in single quotes." if "\\" in str(error) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
