"""Test feature code by taking the unknowable away from it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from knowable.errors import InputError
from knowable.execution.probe.code import from_function, from_sql
from knowable.reports import Report
from knowable.sources.loading import load_data
from knowable.study import Location, StudyKeys, StudyOrTable, as_study
from knowable.study.values import Library
from knowable.tables.data import FeatureFunction
from knowable.workflows.audit import chosen_checks, to_report
from knowable.workflows.judging import judge
from knowable.workflows.privacy import guarded

# With fewer, the runs that test the probe itself would leave too few to cut the data with.
_FEWEST_RUNS = 12


def probe(
    data: StudyOrTable,
    function: FeatureFunction | str | None = None,
    *,
    sql: Location | None = None,
    runs: int = 30,
    frames: Library | None = None,
    only: str | Iterable[str] = (),
    seed: int = 0,
    details: bool | None = None,
    **declared: Unpack[StudyKeys],
) -> Report:
    """Run `reads-future` and `reads-test` on feature code, and return the report.

    Args:
        data: As for `audit`, and so are `only`, `seed`, `details` and `declared`.
        function: `f(examples, events)`, or "FILE.py:NAME". It gets a data frame and a dict of data
            frames by source, and returns the key columns and the features.
        sql: In place of a function, a file with a DuckDB query over `examples` and the sources.
        runs: The most times that the code is run.
        frames: The kind of frame that the function takes, where its annotations do not say.

    Example, on the files that `demo` writes:
        >>> def features(stays, events):
        ...     return stays.assign(next_weight=stays.groupby("patient")["weight"].shift(-1))
        >>> print(knowable.probe("knowable-demo/repaired.toml", features)["reads-future"].verdict)
        violation
    """
    if (function is None) == (sql is None):
        raise InputError("Give the feature code as either --function FILE.py:NAME or --sql FILE.")
    if runs < _FEWEST_RUNS:
        raise InputError(f"A probe needs at least {_FEWEST_RUNS} runs.")
    study = as_study(data, **declared)
    study = study.also_naming(_code_file(function, sql))
    checks, demanded = chosen_checks(study, only or "code", ())
    if function is None:
        code = from_sql(str(sql), runs)
    else:
        code = from_function(function, frames, study.library, runs)
    with guarded(study):
        loaded = load_data(study, seed=seed, code=code)
        if any(source.remote for source in loaded.study.sources):
            raise InputError("knowable probe reads files and frames. Export some entities first.")
        return to_report(loaded, judge(loaded, checks), demanded, details=details)


def _code_file(function: FeatureFunction | str | None, sql: Location | None) -> list[Path]:
    if isinstance(function, str):
        return [Path(function.rpartition(":")[0])]
    return [Path(sql)] if sql else []
