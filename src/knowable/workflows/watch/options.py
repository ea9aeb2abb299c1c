"""What was asked of a watch. It is checked before the code runs, which may take hours."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowable.errors import InputError
from knowable.study import Location, Study, as_study
from knowable.study.claims import NO_SITE_DECLARED, Claim
from knowable.workflows.model_option import Dictionary, sorter_for, with_dictionary

if TYPE_CHECKING:
    from knowable.workflows.sorting.proposals import Sorter

# The code itself says which rows there are, how they are read and how they are split.
_DECIDED_BY_THE_CODE = ("source", "split", "test", "features")


@dataclass(frozen=True)
class Options:
    study: Study
    """With a stand-in for the examples, which are not known yet."""
    only: tuple[str, ...]
    skip: tuple[str, ...]
    sorter: "Sorter | None"
    prove: bool
    price: bool
    seed: int
    details: bool | None

    @classmethod
    def of(
        cls,
        file: Location | None,
        only: str | Iterable[str],
        skip: str | Iterable[str],
        declared: Mapping[str, Any],
        model: str | None,
        dictionary: Dictionary | None,
        **settings: Any,
    ) -> "Options":
        if key := next(
            (key for key in _DECIDED_BY_THE_CODE if declared.get(key) is not None), None
        ):
            raise InputError(
                f"watch takes the rows and their split from the code, so it has no use for {key}."
            )
        if file is not None and Path(file).suffix.lower() != ".toml":
            raise InputError(f"{file} is no study file. Its name would end in .toml.")
        study = as_study(file or {"examples": {"source": {}}}, **declared)
        if study.claim is Claim.NEW_SITES and not study.examples.site:
            raise InputError(NO_SITE_DECLARED)
        only, skip = (tuple([names] if isinstance(names, str) else names) for names in (only, skip))
        if only or skip or study.waive:
            from knowable.workflows.audit import chosen_checks

            chosen_checks(study, only, skip)
        sorter = sorter_for(model, dictionary, study)
        return cls(with_dictionary(study, dictionary), only, skip, sorter, **settings)
