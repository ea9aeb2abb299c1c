"""Runs a script, a module or a notebook in this process, as Python or Jupyter would run it."""

import json
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from knowable.errors import InputError, ScriptError
from knowable.execution.watch.sites import UserCode


@dataclass(frozen=True)
class Program:
    target: str
    """The absolute path of a script or a notebook, or the name of a module."""
    arguments: tuple[str, ...]
    is_module: bool
    started_in: Path

    @classmethod
    def named(cls, target: str, arguments: tuple[str, ...], *, is_module: bool) -> "Program":
        if not is_module and not Path(target).is_file():
            raise InputError(f"There is no file {target}. For a module, write -m {target}.")
        return cls(
            target if is_module else str(Path(target).absolute()), arguments, is_module, Path.cwd()
        )

    @property
    def is_notebook(self) -> bool:
        return not self.is_module and self.target.lower().endswith(".ipynb")

    @property
    def folder(self) -> Path:
        """Where it runs. Jupyter starts a notebook in its own folder."""
        return Path(self.target).parent if self.is_notebook else self.started_in

    def run(self, code: UserCode, folder: Path | None = None) -> None:
        imports = self.folder if self.is_module else Path(self.target).resolve().parent
        code.launcher = sys._getframe()
        with chdir(folder or self.folder), _as_main([self.target, *self.arguments], imports):
            try:
                if self.is_module:
                    _run_module(self.target, code)
                elif self.is_notebook:
                    _run_notebook(Path(self.target), code)
                else:
                    _run_script(self.target, code)
            except SystemExit as ending:
                if ending.code not in (None, 0):
                    raise ScriptError(f"The script exited with {ending.code!r}.") from ending
            except (InputError, ScriptError):
                raise
            except Exception as error:
                raise ScriptError("The script failed.", _own_traceback(error, code)) from error


@contextmanager
def _as_main(argv: list[str], imports: Path) -> Iterator[None]:
    before = sys.argv, sys.path[:], sys.modules["__main__"], sys.stdout, sys.stderr
    sys.argv = argv
    sys.path.insert(0, str(imports))
    try:
        yield
    finally:
        sys.argv, sys.path[:], sys.modules["__main__"], sys.stdout, sys.stderr = before


def _run_script(file: str, code: UserCode) -> None:
    code.packages.append(Path(file).resolve())
    code.read(file)
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = file
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))


def _run_module(name: str, code: UserCode) -> None:
    package = name.partition(".")[0]
    if not (spec := find_spec(package) if package else None):
        raise InputError(f"There is no module {name}.")
    places = spec.submodule_search_locations or [spec.origin or ""]
    code.packages += [Path(place).resolve() for place in places]
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _code_cells(file: Path) -> list[str]:
    try:
        notebook = json.loads(file.read_bytes())
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = [
            "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{file.name} is not a Jupyter notebook of format 4.") from None
    if language.lower() != "python":
        raise InputError(
            f"{file.name} is a notebook in {language}, and only Python can be watched."
        )
    return cells


def _run_notebook(file: Path, code: UserCode) -> None:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(InteractiveShell):
        """Has no screen, and leaves errors to us."""

        def enable_gui(self, gui: object = None) -> None:
            pass

        def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
            return None, "agg"

        def showtraceback(self, *args: object, **kwargs: object) -> None:
            pass

        showsyntaxerror = showtraceback

    cells = _code_cells(file)
    if InteractiveShell.initialized():
        raise InputError("A notebook cannot be run from inside another. Use %load_ext knowable.")
    code.notebook = file.resolve()
    # In Jupyter a figure is drawn into the page. Here no window may open and wait in its place.
    os.environ.setdefault("MPLBACKEND", "agg")
    os.environ.setdefault("PLOTLY_RENDERER", "plotly_mimetype")
    with TemporaryDirectory(prefix="knowable-") as profile:
        settings = Config({"HistoryManager": {"enabled": False}})
        shell: Any = Shell.instance(config=settings, ipython_dir=profile, colors="nocolor")
        try:
            for cell in filter(str.strip, cells):
                result = shell.run_cell(cell, store_history=True)
                code.read_the_rest()
                result.raise_error()
        finally:
            shell.cleanup()
            Shell.clear_instance()


def _own_traceback(error: Exception, code: UserCode) -> str:
    """As Python would print it, without our frames."""
    shown = traceback.TracebackException.from_exception(error)
    ours = str(Path(__file__).parents[2])
    frames = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
    first = next(
        (at for at, frame in enumerate(frames) if code.is_own(frame.filename)), len(frames)
    )
    shown.stack[:] = frames[first:]
    for frame in shown.stack:
        if frame.filename in code.cells:
            frame.filename = f"cell {code.cells[frame.filename]}"
    return "".join(shown.format())
