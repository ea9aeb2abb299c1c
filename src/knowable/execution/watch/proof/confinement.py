"""Keeps a run on changed data from writing over anything of the user's.

There are three guards. Paths are led into the scratch copy, so that the code works as before. An
audit hook refuses any write of Python's that was not led there. And on Linux, the kernel refuses
those of compiled code and of other programs.
"""

import builtins
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from pathlib import Path
from typing import Any

from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.proof.landlock import allow_writes_only_in
from knowable.execution.watch.sites import UserCode
from knowable.tables.words import word_set

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Python's audit events that change a file, with the positions of their paths.
_CHANGES = {
    **dict.fromkeys(["os.remove", "os.rmdir", "os.mkdir", "os.truncate", "shutil.rmtree"], (0,)),
    **dict.fromkeys(["os.chmod", "os.chown", "os.utime", "sqlite3.connect"], (0,)),
    **dict.fromkeys(["os.rename", "os.link"], (0, 1)),
    "os.symlink": (1,),
}
_STARTS = {"os.system", "subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn"}
_POLARS = ["parquet", "csv", "ipc", "ndjson"]
# The calls that reach a file from compiled code: by module, the call and its path's position.
_WRITERS = {
    "h5py": {"File.__init__": 1},
    "cv2": {"imwrite": 0},
    "sqlite3": {"connect": 0},
    "duckdb": {"connect": 0},
    "xgboost": {"Booster.save_model": 1, "DMatrix.save_binary": 1},
    "lightgbm": {"Booster.save_model": 1, "Dataset.save_binary": 1},
    "catboost": {"CatBoost.save_model": 1},
    "pandas": {f"DataFrame.to_{form}": 1 for form in ("parquet", "feather", "orc", "hdf")},
    "torch": {"save": 1},
    "pyarrow.parquet": {"write_table": 1, "write_to_dataset": 1},
    "pyarrow.feather": {"write_feather": 1},
    "pyarrow.csv": {"write_csv": 1},
    "polars": {
        **{f"DataFrame.write_{form}": 1 for form in [*_POLARS, "json", "avro", "ipc_stream"]},
        **{f"LazyFrame.sink_{form}": 1 for form in _POLARS},
    },
}
_READERS = {
    "xgboost": {"Booster.load_model": 1},
    "lightgbm": {"Booster.__init__": 3},
    "pandas": {f"read_{form}": 0 for form in ("parquet", "feather", "orc", "hdf")},
    "pyarrow.parquet": {"read_table": 0},
    "pyarrow.feather": {"read_table": 0},
    "pyarrow.csv": {"read_csv": 0},
    "polars": {f"{way}_{form}": 0 for way in ("read", "scan") for form in _POLARS},
}
_PATH_KEYWORDS = word_set(
    "file path fname filename where dest database source model_file f output_file root_path src dst"
)
# What may be given as a path, and is no file.
_NO_FILE = ("", ":memory:", os.devnull)


class RefusedError(PermissionError):
    """The run tried to change something outside its scratch copy."""


class _Thread(threading.local):
    is_busy = False
    """Whether a path is being led, so that the calls which do it are left alone."""


def mirrored(root: Path, path: Path) -> Path:
    """Where the scratch copy under `root` has `path`."""
    drive, *parts = path.resolve().parts
    return root.joinpath(drive.strip("/\\:"), *parts)


class Confinement:
    def __init__(self, folder: Path, made_by_first_run: set[Path], code: UserCode) -> None:
        self._folder, self._files = f"{folder}{os.sep}", folder / "files"
        self._hidden, self._code = set(map(str, made_by_first_run)), code
        self._thread = _Thread()
        self._has_kernel_guard = allow_writes_only_in(
            [folder, Path("/dev/shm")], [Path(os.devnull)]
        )
        self._lead_paths(Patches())
        sys.path_hooks.insert(0, self._import_from_the_real_folder)
        sys.addaudithook(self._refuse)

    def copy_of(self, folder: Path) -> Path:
        return Path(self._led(str(folder), writes=True))

    def _import_from_the_real_folder(self, entry: str) -> Any:
        """For `sys.path.append("../src")`. The import system reaches files past our `open`."""
        real = self._led(entry or ".", writes=False)
        if not Path(real).is_dir():
            raise ImportError(entry)
        return sys.path_hooks[-1](real)

    def _led(self, given: Any, *, writes: bool) -> Any:
        """The path at which the run reads or writes what it calls `given`."""
        if self._thread.is_busy or not isinstance(given, str | bytes | os.PathLike):
            return given
        text = os.fsdecode(given)
        if text in _NO_FILE or "://" in text:
            return given
        self._thread.is_busy = True
        try:
            return self._place(Path(text), writes=writes) or given
        finally:
            self._thread.is_busy = False

    def _place(self, given: Path, *, writes: bool) -> str | None:
        # Not resolved, or `..` could lead out of the copy by a link.
        path = Path(os.path.abspath(given))  # noqa: PTH100
        if path.is_relative_to(self._files):
            parts = path.relative_to(self._files).parts
            real = Path(f"{parts[0]}:\\", *parts[1:]) if os.name == "nt" else Path(os.sep, *parts)
        elif self._is_inside(path):
            return None
        else:
            real = path
        copy = mirrored(self._files, real)
        is_there = str(real.resolve()) not in self._hidden and real.exists()
        if not writes:
            # A folder's copy may lack its larger files, so the real one is listed.
            is_copied = copy.is_file() or (copy.exists() and not is_there)
            return str(real) if is_there and not is_copied else str(copy)
        if real.parent.is_dir():
            copy.parent.mkdir(parents=True, exist_ok=True)
        if is_there and not copy.exists():
            if real.is_dir():
                copy.mkdir()
            elif real.is_file():
                shutil.copyfile(real, copy)
        if real.is_file():
            # From here on the copy is the file, also once the run removes it.
            self._hidden.add(str(real.resolve()))
        return str(copy)

    def _is_inside(self, path: Any) -> bool:
        return f"{os.path.realpath(os.fsdecode(path))}{os.sep}".startswith(self._folder)

    def _leading(
        self, function: Callable[..., Any], positions: tuple[int, ...], writes: Callable[..., bool]
    ) -> Any:
        @wraps(function)
        def led(*args: Any, **kwargs: Any) -> Any:
            if self._thread.is_busy or kwargs.get("dir_fd") is not None:
                return function(*args, **kwargs)
            is_writing = writes(*args, **kwargs)
            given = [
                self._led(one, writes=is_writing) if at in positions else one
                for at, one in enumerate(args)
            ]
            for name in kwargs.keys() & _PATH_KEYWORDS:
                kwargs[name] = self._led(kwargs[name], writes=is_writing)
            return function(*given, **kwargs)

        return led

    def _lead_paths(self, patches: Patches) -> None:
        def always(*args: Any, **kwargs: Any) -> bool:
            return True

        def never(*args: Any, **kwargs: Any) -> bool:
            return False

        def by_mode(file: Any = None, mode: str = "r", *args: Any, **kwargs: Any) -> bool:
            return bool(set(mode) & set("wax+"))

        def by_flags(path: Any = None, flags: int = 0, *args: Any, **kwargs: Any) -> bool:
            return bool(flags & _WRITING)

        opener = self._leading(builtins.open, (0,), by_mode)
        patches.set(builtins, "open", opener)
        patches.set(io, "open", opener)
        # These took their own reference to `open` when they were imported.
        for module in filter(None, map(sys.modules.get, ("bz2", "tarfile", "tokenize"))):
            for name in vars(module).keys() & {"_builtin_open", "bltn_open"}:
                patches.set(module, name, opener)
        patches.set(os, "open", self._leading(os.open, (0,), by_flags))
        for name in ("remove", "unlink", "rmdir", "chmod", "utime", "truncate"):
            patches.set(os, name, self._leading(getattr(os, name), (0,), always))
        for name in ("rename", "replace"):
            patches.set(os, name, self._leading(getattr(os, name), (0, 1), always))
        for name in ("stat", "lstat", "listdir", "scandir", "access"):
            patches.set(os, name, self._leading(getattr(os, name), (0,), never))
        patches.set(os, "chdir", self._leading(os.chdir, (0,), always))
        patches.set(os, "mkdir", self._mkdir(os.mkdir))
        patches.set(shutil, "rmtree", self._rmtree(shutil.rmtree))
        for table, writes in ((_WRITERS, always), (_READERS, never)):
            for module_name, calls in table.items():
                patches.on_import(module_name, self._patch_for(calls, writes))

    def _patch_for(
        self, calls: dict[str, int], writes: Callable[..., bool]
    ) -> Callable[[Any, Patches], None]:
        def patch(module: Any, patches: Patches) -> None:
            for call, position in calls.items():
                holder, _, name = call.rpartition(".")
                owner = attrgetter(holder)(module) if holder else module
                if function := getattr(owner, name, None):
                    patches.set(owner, name, self._leading(function, (position,), writes))

        return patch

    def _mkdir(self, mkdir: Callable[..., None]) -> Callable[..., None]:
        def made(path: Any, *args: Any, **kwargs: Any) -> None:
            place = self._led(path, writes=True)
            # The first run may have made it, and code that expects to make it again must not fail.
            if self._thread.is_busy or place is path or not Path(place).is_dir():
                mkdir(place, *args, **kwargs)

        return made

    def _rmtree(self, rmtree: Callable[..., None]) -> Callable[..., None]:
        def removed(path: Any, *args: Any, **kwargs: Any) -> None:
            place, was_busy = self._led(path, writes=True), self._thread.is_busy
            self._thread.is_busy = True
            try:
                rmtree(place, *args, **kwargs)
            finally:
                self._thread.is_busy = was_busy

        return removed

    def _refuse(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            paths = arguments[:1] if arguments[2] & _WRITING else ()
        elif event in _STARTS:
            if not self._has_kernel_guard and self._is_started_by_the_user():
                raise RefusedError("it starts another program, which could write anywhere")
            return
        else:
            paths = tuple(arguments[position] for position in _CHANGES.get(event, ()))
        was_busy, self._thread.is_busy = self._thread.is_busy, True
        try:
            for path in paths:
                is_file = not isinstance(path, int) and os.fsdecode(path) not in _NO_FILE
                if is_file and not self._is_inside(path):
                    raise RefusedError("it writes outside its scratch copy")
        finally:
            self._thread.is_busy = was_busy

    def _is_started_by_the_user(self) -> bool:
        """Libraries ask other programs for fonts and processors, which is harmless."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(
            ("subprocess", "os", "IPython.utils", "IPython.core.inter", "pexpect", "ptyprocess")
        ):
            frame = frame.f_back
        return self._code.is_own(frame.f_code.co_filename)
