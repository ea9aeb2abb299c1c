"""Where in the user's own code a call was made."""

import linecache
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import knowable
from knowable.findings import Location


@dataclass(frozen=True)
class Site:
    """One call in the user's code."""

    file: str
    """Its path, or the name under which a cell was compiled."""
    line: int
    end: tuple[int, int]
    """The line and the column at which the call ends, which tell two calls on a line apart."""


Stack = tuple[Site, ...]
"""The user's own frames, innermost first. The calls of one loop have the same stack."""


class UserCode:
    """Tells the user's code from libraries, and keeps the text of what ran."""

    def __init__(self) -> None:
        paths = sysconfig.get_paths()
        folders = [paths[name] for name in ("stdlib", "purelib", "platlib", "scripts")]
        folders += [*site.getsitepackages(), site.getusersitepackages(), *knowable.__path__]
        self._libraries = [Path(folder).resolve() for folder in folders]
        self._is_own: dict[str, bool] = {}
        self._is_library: dict[tuple[str, int], bool] = {}
        """By folder, and by how many `packages` there were, since a new one can make it the user's."""
        self._sites: dict[tuple[CodeType, str, int], Site] = {}
        self._paths: dict[str, Path] = {}
        self._started_in = Path.cwd()
        self.packages: list[Path] = []
        """Installed folders that are the user's all the same, as with `-m`."""
        self.texts: dict[str, str] = {}
        self.cells: dict[str, int] = {}
        """The number of each cell of a notebook, in the order in which they ran."""
        self.notebook: Path | None = None
        self.launcher: FrameType | None = None
        """The frame that started the script. What called that is no part of the script."""

    def frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self.launcher:
            if self.is_own(frame.f_code.co_filename):
                yield frame
            frame = frame.f_back

    def stack(self) -> Stack:
        return tuple(map(self._site, self.frames()))

    def own_modules(self) -> list[dict[str, Any]]:
        """The namespaces of the user's modules that have been imported."""
        modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        return [one for one in modules if self.is_own(str(one.get("__file__") or "<built in>"))]

    def is_own(self, file: str) -> bool:
        if file not in self._is_own:
            self._is_own[file] = self._judge(file)
        return self._is_own[file]

    def _judge(self, file: str) -> bool:
        if file.startswith("<"):
            return file.startswith(("<ipython", "<stdin", "<string", "<timed", "<python-input"))
        # Libraries load thousands of modules, and in the runs of a proof each look at a path is slow.
        # So they are told by their folder, and the script is looked at wherever it lies.
        folder, name = os.path.split(file)
        key = folder, len(self.packages)
        if key not in self._is_library:
            self._is_library[key] = self._is_installed(Path(folder).resolve())
        if self._is_library[key] and not any(name == one.name for one in self.packages):
            return False
        self._paths[file] = Path(file).resolve()
        return not self._is_installed(self._paths[file])

    def _is_installed(self, path: Path) -> bool:
        if any(path.is_relative_to(package) for package in self.packages):
            return False
        if {"site-packages", "dist-packages"} & set(path.parts):
            return True
        return any(path.is_relative_to(one) for one in self._libraries)

    def _site(self, frame: FrameType) -> Site:
        code = frame.f_code
        key = (code, code.co_filename, frame.f_lasti)
        if key not in self._sites:
            # Each instruction is two bytes long.
            _, last, _, column = next(islice(code.co_positions(), frame.f_lasti // 2, None))
            self._sites[key] = Site(
                self.read(code.co_filename), frame.f_lineno, (last or 0, column or 0)
            )
        return self._sites[key]

    def read(self, file: str) -> str:
        """Keep a file's text, and give the one name that it has however it was reached."""
        if self.is_own(file) and file in self._paths and self._paths[file].is_file():
            path, file = self._paths[file], str(self._paths[file])
            self._paths[file] = path
        if file not in self.texts:
            linecache.checkcache(file)
            self.texts[file] = "".join(linecache.getlines(file))
        return file

    def read_the_rest(self) -> None:
        """Take in the notebook's cells, and the user's modules that made no observed call."""
        if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
            for file, number in shell.compile._filename_map.items():
                self.cells.setdefault(self.read(file), number)
        folders = {self._paths[file].parent for file in self.texts if file in self._paths}
        for module in self.own_modules():
            file = module["__file__"]
            if isinstance(file, str) and file.endswith(".py"):
                path = self._paths[file]
                if any(path.is_relative_to(folder) for folder in (self._started_in, *folders)):
                    self.read(file)

    @property
    def files(self) -> list[Path]:
        """The files of the code that ran, on which no output may land."""
        own = [self._paths[file] for file in self.texts if file in self._paths]
        return [*own, *filter(None, [self.notebook])]

    def location(self, site: Site) -> Location:
        if site.file in self.cells:
            notebook = self._shown(self.notebook) if self.notebook else None
            return Location(notebook, site.line, self.cells[site.file], self.notebook)
        path = self._paths.get(site.file)
        return Location(self._shown(path) if path else site.file, site.line, path=path)

    def _shown(self, path: Path) -> str:
        """Reports travel, so a path does not name the folders above the one in use."""
        if path.is_relative_to(self._started_in):
            return path.relative_to(self._started_in).as_posix()
        return path.name
