"""The study of a recovered split: what was declared, and what the source's own columns show."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knowable.checks.splits._claims import supports
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.sources.loading import load_data
from knowable.study import Claim, Study, as_study
from knowable.tables import Data
from knowable.tables.in_memory import load
from knowable.workflows.role_guesses import guess_roles
from knowable.workflows.watch.examples import Examples

# How alike the labels of neighbours in time must be for the rows to count as a series. Less than
# this is what a slow trend or a season gives to unrelated cases.
_SERIES_CORRELATION = 0.3
# On fewer pairs of neighbours, chance could give that correlation.
_FEWEST_PAIRS = 100
# With a correlation of fewer standard errors, the order of the rows tells a model nothing.
_STANDARD_ERRORS = 4
# The code itself has read the file, chosen the features and made the split.
_SETTLED_BY_THE_CODE = (
    "split",
    "ignore",
    "features",
    "encoding",
    "delimiter",
    "quote",
    "skip",
    "sheet",
)


@dataclass
class Roles:
    data: Data
    notes: list[Text] = field(default_factory=list)
    time_is_doubtful: bool = False
    """Whether a time was guessed, and nothing shows that the model is meant for later times."""


def with_roles(examples: Examples, declared: Study, seed: int) -> Roles:
    spec = declared.examples

    def loaded(features: list[str] | None, **keys: Any) -> Data:
        own = spec.declared() | {"source": examples.frame, "target": spec.target or examples.target}
        for key in _SETTLED_BY_THE_CODE:
            own.pop(key, None)
        study = as_study(declared.declared() | {"examples": own}, features=features, **keys)
        return load_data(study.also_naming(declared.named_files), examples.sure_folds or None, seed)

    def features(*roles: str | None) -> list[str]:
        others = {*roles, *spec.ignore, *spec.labels, spec.follow_up}
        return [name for name in examples.features if name not in others]

    guesses: dict[str, Any] = {}
    notes = []
    is_series = False
    try:
        everything = loaded(None)
        sure = {role: one.value for role, one in guess_roles(everything).items() if one.sure}
        guesses = {role: sure[role] for role in ("entity", "time") if role in sure}
        if "entity" in guesses and not _recurs(everything, guesses["entity"]):
            del guesses["entity"]
        if "time" in guesses:
            timed = loaded(None, **guesses)
            correlation, rows = _neighbours_in_time(timed)
            is_series = correlation >= _SERIES_CORRELATION and rows >= _FEWEST_PAIRS
            matters = correlation > _STANDARD_ERRORS / np.sqrt(max(rows, 1)) or bool(
                declared.claim and declared.claim.later
            )
            if not (matters or (timed.split and supports(timed, Claim.LATER_TIMES))):
                del guesses["time"]
    except InputError:
        guesses = {}
        notes.append(
            Text("No entity or time could be guessed from the table. Give --entity and --time.")
        )
    data = loaded(features(*guesses.values()), **guesses)
    for role, column in guesses.items():
        notes.append(
            Text(
                "{column} was taken as the {role}. Give --{role} to say otherwise.",
                column=Name(column),
                role=role,
            )
        )
    if guesses and not declared.claim and data.split:
        claims = (one for one in (Claim.NEW_ENTITIES, Claim.LATER_TIMES) if supports(data, one))
        if claim := next(claims, None):
            data = loaded(features(*guesses.values()), claim=claim, **guesses)
            notes.append(
                Text(
                    "The claim was taken from the split, which supports {claim}.", claim=claim.value
                )
            )
    return Roles(data, notes, "time" in guesses and not is_series and not declared.claim)


def _recurs(data: Data, name: str) -> bool:
    (variable,) = load(data, [data.examples.table.column(name, "entity")])
    return not variable.missing.any() and len(variable.levels) < data.examples.count


def _neighbours_in_time(data: Data) -> tuple[float, int]:
    """How the target of each row goes with that of the row before it, and over how many pairs."""
    examples = data.examples
    if not examples.target:
        return 0.0, 0
    (target,) = load(data, [examples.target])
    ordered = data.engine.arrow(
        f"SELECT row_no - 1 FROM {examples.core} ORDER BY entity, moment, hash(row_no)"
    )
    values = target.values[np.asarray(ordered.column(0))]
    values = values[~np.isnan(values)]
    if len(values) < 3 or not values[1:].std() or not values[:-1].std():
        return 0.0, 0
    return float(np.corrcoef(values[1:], values[:-1])[0, 1]), len(values) - 1
