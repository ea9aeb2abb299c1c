"""Opens a file, compressed or not, as bytes or as text."""

import bz2
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from knowable.errors import InputError

# Detecting an encoding decodes the whole file in memory. A larger file is taken to be UTF-8.
_DETECTED_UP_TO = 64 * 2**20
NAME_THE_ENCODING = 'Name its encoding, such as encoding = "cp1252" or "utf-16" (--encoding).'
DAMAGED = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What unpacking a damaged file raises, besides OSError and EOFError."""


def _only_member(file: Path, archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(f"{file} holds {len(names)} files. Unpack it, and name the table.")
    return names[0]


def _open_zip(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        try:
            return archive.open(_only_member(file, archive))
        # It has a password, or was packed by a method that Python lacks.
        except RuntimeError as error:
            raise InputError(f"Cannot read {file}: {error}. Unpack it first.") from None


def _open_zstandard(file: Path) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.input_stream(str(file), compression="zstd"))


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": _open_zstandard,
    ".zstd": _open_zstandard,
}


def is_packed(file: Path) -> bool:
    return file.suffix.lower() in OPENERS


def inner_suffix(file: Path) -> str:
    """The suffix that the file would have once unpacked, in lower case."""
    if file.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as archive:
            return Path(_only_member(file, archive)).suffix.lower()
    return (file.with_suffix("") if is_packed(file) else file).suffix.lower()


def open_bytes(file: Path) -> IO[bytes]:
    stream: IO[bytes] = OPENERS[file.suffix.lower()](file) if is_packed(file) else file.open("rb")
    return stream


@contextmanager
def open_text(file: Path, encoding: str | None) -> Iterator[TextIO]:
    """The text after any byte-order mark, with every line ending as a line feed."""
    claimed = encoding or "UTF-8"
    if encoding is None:
        with open_bytes(file) as stream:
            content = stream.read(_DETECTED_UP_TO + 1)
        if len(content) <= _DETECTED_UP_TO:
            from bs4 import UnicodeDammit

            encoding = UnicodeDammit(
                content, user_encodings=["utf-8", "windows-1252"]
            ).original_encoding
        del content
    try:
        # Not every compressed stream can go back, so it is opened once more to look for the mark.
        with io.TextIOWrapper(open_bytes(file), encoding or "utf-8") as text:
            is_marked = text.read(1) == "\N{BYTE ORDER MARK}"
        with io.TextIOWrapper(open_bytes(file), encoding or "utf-8") as text:
            text.read(1 if is_marked else 0)
            yield text
    except UnicodeError:
        raise InputError(f"{file} is not valid {claimed} text. {NAME_THE_ENCODING}") from None


def unpacked(file: Path, scratch: Path) -> Path:
    """For a reader that needs a plain file: the file itself, or an unpacked copy under `scratch`."""
    if not is_packed(file):
        return file
    plain = Path(tempfile.mkdtemp(dir=scratch)) / f"unpacked{inner_suffix(file)}"
    with open_bytes(file) as packed, plain.open("wb") as copy:
        shutil.copyfileobj(packed, copy)
    return plain
