"""Writing files so that a failure leaves nothing half written and no input is lost."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from knowable.errors import InputError

IsInput = Callable[[Path], bool]


def refuse_input(path: Path, is_input: IsInput) -> None:
    if is_input(path):
        raise InputError(f"{path} is an input of this study. Choose another place to write.")


@contextmanager
def replacing(path: Path, is_input: IsInput = lambda _: False) -> Iterator[Path]:
    """Yield a draft, whose content goes to `path` only if the block succeeds.

    A link stays a link, a file keeps its mode and owner, and a pipe or a device is written through.
    """
    refuse_input(path, is_input)
    before = path.stat() if path.exists() else None
    target = None if before and _must_stay(before) else path.resolve()
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
    # The folder is private, so nobody can read the draft of a file that they may not read.
    with TemporaryDirectory(prefix=".knowable-", dir=target.parent if target else None) as folder:
        draft = Path(folder) / path.name
        yield draft
        if not target:
            _write_through(draft, path)
            return
        if before:
            _copy_permissions(before, draft)
        draft.replace(target)


def _must_stay(file: os.stat_result) -> bool:
    """Whether a new file in its place would part it from its other names, or from its reader."""
    return not stat.S_ISREG(file.st_mode) or file.st_nlink > 1 or _is_stdout(file)


def _is_stdout(file: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(file, os.fstat(sys.stdout.fileno()))
    return False


def _write_through(draft: Path, path: Path) -> None:
    with draft.open("rb") as content:
        if _is_stdout(path.stat()):
            sys.stdout.flush()
            shutil.copyfileobj(content, sys.stdout.buffer)
            return
        with path.open("wb") as stream:
            shutil.copyfileobj(content, stream)


def _copy_permissions(before: os.stat_result, draft: Path) -> None:
    # Windows has no owners, and elsewhere only root may give a file away.
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(draft, owner, group)
    draft.chmod(stat.S_IMODE(before.st_mode))
