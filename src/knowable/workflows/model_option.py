"""The keywords `model` and `dictionary`. Without a model, nothing that could send anything is loaded."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from knowable.errors import InputError
from knowable.study import Study
from knowable.study.keys import DataFrame, Location

if TYPE_CHECKING:
    from knowable.workflows.sorting.proposals import Sorter

Dictionary = Location | DataFrame | Mapping[str, str]
"""A file, a frame, or each column's description by its name."""


def sorter_for(model: str | None, dictionary: Dictionary | None, study: Study) -> "Sorter | None":
    """Settles the endpoint and the dictionary's place now, since watched code may change both."""
    if model is None:
        if dictionary is not None:
            raise InputError("Here a dictionary is read only by a model. Give --model too.")
        return None
    from knowable.workflows.sorting.endpoint import Endpoint
    from knowable.workflows.sorting.proposals import Sorter

    if isinstance(dictionary, str | os.PathLike):
        if not Path(dictionary).exists():
            raise InputError(f"No such file: {dictionary}")
        dictionary = Path(dictionary).absolute()
    return Sorter(Endpoint.named(model, private=study.private), dictionary)


def with_dictionary(study: Study, dictionary: Dictionary | None) -> Study:
    """The study, with the dictionary among the files that no output may land on."""
    if isinstance(dictionary, str | os.PathLike):
        return study.also_naming([Path(dictionary).absolute()])
    return study
