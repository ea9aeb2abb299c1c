"""The user's feature code, as something that can be called on tables."""

import inspect
import runpy
import sys
from pathlib import Path

from knowable.engines.duck import run_alone
from knowable.errors import InputError, suggest
from knowable.study import Location
from knowable.study.values import Library
from knowable.tables.data import FeatureCode, FeatureFunction


def from_sql(file: Location, most_runs: int) -> FeatureCode:
    try:
        query = Path(file).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    return FeatureCode(
        lambda rows, events: run_alone(query, {**events, "examples": rows}), "pyarrow", most_runs
    )


def from_function(
    function: FeatureFunction | str, frames: Library | None, given: Library, most_runs: int
) -> FeatureCode:
    """`given` is the kind of frame that the study holds."""
    call = _load(function) if isinstance(function, str) else function
    if frames not in (None, "pandas", "polars", "pyarrow"):
        raise InputError(f"frames must be pandas, polars or pyarrow, not {frames!r}.")
    return FeatureCode(call, frames or _library_of(call, given), most_runs)


def _load(name: str) -> FeatureFunction:
    """The function that "FILE.py:NAME" names."""
    file, _, function = name.rpartition(":")
    if not function.isidentifier() or not Path(file).is_file():
        raise InputError(
            f"Give the function as FILE.py:NAME, with a file that exists, not {name!r}."
        )
    # It may import its neighbours, as it would if it were run as a script.
    folder = str(Path(file).resolve().parent)
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        defined = runpy.run_path(file)
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} could not be loaded. {type(error).__name__}: {error}") from error
    if not callable(defined.get(function)):
        functions = [key for key, value in defined.items() if inspect.isfunction(value)]
        raise InputError(f"{file} has no function {function!r}. {suggest(function, functions)}")
    call: FeatureFunction = defined[function]
    return call


def _library_of(call: FeatureFunction, given: Library) -> Library:
    """Guesses the kind of frame from the annotations, then the study's frames, then the imports."""
    hints = " ".join(map(str, getattr(call, "__annotations__", {}).values()))
    if "polars" in hints or "pl." in hints:
        return "polars"
    if "pandas" in hints or "pd." in hints:
        return "pandas"
    if given != "pyarrow":
        return given
    scope = getattr(call, "__globals__", {})
    # The modules that the function itself uses count before the others that its file imports.
    used = [scope.get(name) for name in getattr(getattr(call, "__code__", None), "co_names", ())]
    for values in (used, scope.values()):
        modules = {value.__name__ for value in values if inspect.ismodule(value)}
        if modules & {"pandas", "polars"}:
            return "pandas" if "pandas" in modules else "polars"
    return "pandas"
