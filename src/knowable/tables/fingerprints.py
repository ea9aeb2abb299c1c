"""A fingerprint is of the bytes that were audited, so a file must not change in between."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from knowable.errors import InputError


@dataclass(frozen=True)
class Fingerprint:
    file: Path
    state: tuple[int, ...]
    """What the file system said of it before it was read."""

    @classmethod
    def before_reading(cls, file: Path) -> "Fingerprint":
        return cls(file.absolute(), _state(file))

    def refuse_if_changed(self) -> None:
        if _state(self.file) != self.state:
            raise InputError(f"{self.file} has changed since it was read. Run the audit again.")

    def sha256(self) -> str:
        self.refuse_if_changed()
        with self.file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()


def _state(file: Path) -> tuple[int, ...]:
    if not file.exists():
        return ()
    stat = file.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
