"""Fingerprints of the bytes that were read, whatever has happened to the files since."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from knowable.errors import InputError

# Up to here hashing takes a twentieth of a second, so it is done at once. Larger inputs are hashed
# only for an output that shows their fingerprints.
_HASHED_AT_ONCE = 32 * 2**20


@dataclass(frozen=True)
class Fingerprint:
    file: Path
    state: tuple[int, ...]
    """What the file system said of it before it was read."""
    digest: str | None

    @property
    def changed(self) -> bool:
        return _state(self.file) != self.state

    def refuse_if_changed(self) -> None:
        if self.changed:
            raise InputError(f"{self.file} has changed since it was read. Run the audit again.")

    def sha256(self) -> str:
        if self.digest:
            return self.digest
        self.refuse_if_changed()
        return _sha256(self.file)


def take_fingerprints(files: Sequence[Path]) -> tuple[Fingerprint, ...]:
    small = sum(file.stat().st_size for file in files) <= _HASHED_AT_ONCE
    return tuple(
        Fingerprint(file.absolute(), _state(file), _sha256(file) if small else None)
        for file in files
    )


def _state(file: Path) -> tuple[int, ...]:
    if not file.exists():
        return ()
    found = file.stat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
