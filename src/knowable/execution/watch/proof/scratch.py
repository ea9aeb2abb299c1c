"""The further runs of a proof, each in a process and a scratch copy of its own."""

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from knowable.execution.watch.programs import Program
from knowable.execution.watch.proof.confinement import mirrored
from knowable.execution.watch.proof.outcomes import Key, Outcome
from knowable.execution.watch.proof.tape import Swap, Tape

# The copy is made for each run, so it is kept small. What it lacks is read from the real folder.
_LARGEST_FILE = 50_000_000
_MOST_BYTES = 200_000_000
_MOST_FILES = 2000
# A changed run may take this many times as long as the first, plus a minute, before it counts as stuck.
_PATIENCE = 20
# Each set of held-out rows costs up to three more runs. Slow code gets few, and quick code so many
# as still take only some minutes.
_QUICK_SECONDS = 30
_SETS_IF_QUICK = 12
_SETS_IF_SLOW = 3


def run_child(folder: Path, environment: dict[str, str], seconds: float) -> int:
    """Do the task in `folder` in a new process, and give its exit code."""
    return subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.child", str(folder)],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=None if os.environ.get("KNOWABLE_DEBUG") else subprocess.DEVNULL,
        timeout=seconds,
    ).returncode


class Scratch:
    """Made before the first run, so that the others start from the files that it started from."""

    def __init__(self, program: Program) -> None:
        self.program, self.tape = program, Tape()
        self.seconds = 0.0
        """How long the first run took."""
        self._environment = dict(os.environ)
        self._folder = TemporaryDirectory(prefix="knowable-")
        self._root = Path(self._folder.name).resolve()
        mirrored(self._root / "before", program.folder).mkdir(parents=True)
        room = _MOST_BYTES
        self._before = list(self._files())
        for file in self._before:
            if (size := file.stat().st_size) <= min(room, _LARGEST_FILE):
                room -= size
                copy = mirrored(self._root / "before", file)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy)

    @property
    def most_sets(self) -> int:
        """How many sets of held-out rows are worth their runs."""
        return _SETS_IF_QUICK if self.seconds <= _QUICK_SECONDS else _SETS_IF_SLOW

    def _files(self) -> Iterator[Path]:
        count = 0
        for folder, folders, names in os.walk(self.program.folder.resolve()):
            hidden = [
                name for name in folders if name.startswith((".", "__pycache__", "knowable-"))
            ]
            folders[:] = [
                name
                for name in folders
                if name not in hidden and not Path(folder, name, "pyvenv.cfg").exists()
            ]
            for file in (Path(folder, name) for name in names):
                if file.is_file() and os.access(file, os.R_OK):
                    if (count := count + 1) > _MOST_FILES:
                        return
                    yield file

    def rerun(self, swaps: list[Swap], wanted: list[Key]) -> dict[Key, Outcome] | str:
        # What the first run made would pass for a cache, and spare the others the very work in question.
        is_listed_whole = len(self._before) < _MOST_FILES
        made = set(self._files()) - set(self._before) if is_listed_whole else set()
        with TemporaryDirectory(dir=self._root) as name:
            folder = Path(name)
            shutil.copytree(self._root / "before", folder / "files")
            (folder / "temporary").mkdir()
            task = (self.program, self.tape.playing(swaps), wanted, made)
            (folder / "task").write_bytes(pickle.dumps(task))
            environment = self._environment | {
                "TMPDIR": str(folder / "temporary"),
                "PYTHONHASHSEED": self._environment.get("PYTHONHASHSEED", "0"),
                "PYTHONDONTWRITEBYTECODE": "1",
                "MPLBACKEND": "agg",
                "PLOTLY_RENDERER": "json",
                # A worker process would be outside the guards on writing.
                "JOBLIB_MULTIPROCESSING": "0",
            }
            try:
                code = run_child(folder, environment, 60 + _PATIENCE * self.seconds)
            except subprocess.TimeoutExpired:
                return "it did not end"
            if not (folder / "result").exists():
                return f"its process ended with {code}"
            result: dict[Key, Outcome] | str = pickle.loads((folder / "result").read_bytes())
            return result

    def remove(self) -> None:
        self._folder.cleanup()
