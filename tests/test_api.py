"""What an editor shows of the library is whole and true."""

import doctest
import inspect
import subprocess
import sys
from enum import Enum
from typing import Literal, get_args, get_origin, get_type_hints

import pandas as pd
import pytest

import knowable
from knowable.study import model, recipes

PUBLIC = {name: getattr(knowable, name) for name in knowable.__all__ if name != "testing"}
PUBLIC |= {
    name: getattr(knowable.testing, name) for name in ("assert_no_leaks", "parametrize_with_checks")
}
CALLED = [name for name, thing in PUBLIC.items() if inspect.isfunction(thing)] + ["Splitter"]
# IPython calls the extension's two functions, and users do not.
CALLED = [name for name in CALLED if not name.endswith("ipython_extension")]


def choices(hint):
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    if isinstance(hint, type) and issubclass(hint, Enum):
        return {member.value for member in hint}
    return {choice for part in get_args(hint) for choice in choices(part)}


def test_the_typed_keywords_are_the_studys_keys():
    sections = (recipes.OutcomeSpec, model.MomentSpec, model.ExamplesSpec, model.Study)
    fields = {key: field for section in sections for key, field in section.model_fields.items()}
    typed = get_type_hints(knowable.StudyKeys)
    # `skip` is the audit's own keyword. `test` stands for a second source, and `y` for a column.
    assert typed.keys() - {"test", "y"} == fields.keys() - {"skip"}
    for key in typed.keys() - {"test", "y"}:
        assert choices(typed[key]) == choices(fields[key].annotation), key


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_a_docstring(name):
    thing = PUBLIC[name]
    # A dataclass with none is given its signature.
    assert thing.__doc__ and not thing.__doc__.startswith(f"{name}(")  # noqa: PT018
    classes = [kind for kind in getattr(thing, "__mro__", ()) if "knowable" in kind.__module__]
    members = {key: value for kind in classes for key, value in vars(kind).items() if key[0] != "_"}
    callables = {
        k: v for k, v in members.items() if isinstance(v, property) or inspect.isfunction(v)
    }
    assert [key for key, member in callables.items() if not member.__doc__] == []


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    knowable.demo(folder / "knowable-demo")
    return folder


@pytest.mark.usefixtures("own_checks")
@pytest.mark.parametrize("name", CALLED)
def test_each_function_has_an_example_that_runs(name, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    names = {"knowable": knowable, "__name__": "example"}
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(PUBLIC[name]), names, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted > 0
    assert failed == 0


def test_importing_and_listing_the_checks_loads_no_heavy_library():
    code = "import knowable, sys; knowable.explain(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pyarrow", "scipy", "sklearn", "pytest"} & set(loaded.stdout.split())


def test_sql_takes_a_frame_whose_times_are_text():
    rows = pd.DataFrame(
        {"id": [1, 2], "day": ["2021-01-01", "2021-02-01"], "on": ["train", "test"]}
    )
    declared = {"entity": "id", "time": "day", "split": "on", "claim": "later-times"}
    assert "-- time-order" in knowable.sql(rows, **declared)
