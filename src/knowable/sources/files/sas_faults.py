"""What ReadStat does not say about SAS's files, and would misread in silence."""

import mmap
from pathlib import Path
from typing import Literal

# Offsets in the file's header. Each of the first two bytes is 0x33 where that holds.
_HAS_64_BITS, _IS_PADDED, _IS_LITTLE_ENDIAN, _HEADER_SIZE = 32, 35, 37, 196
# The first record of the first page begins with this, and has the count as its eighth word.
_ROW_SIZE_RECORD, _DELETED_ROWS = b"\xf7" * 4, 7
# A transport file is made of 80-byte records, and this one opens each of its data sets.
_RECORD, _MEMBER = 80, b"HEADER RECORD*******MEMB"


def transport_fault(file: Path) -> str | None:
    """Such a file does not say how many rows it has, so all that follows its header is read as rows."""
    if file.stat().st_size % _RECORD:
        return "is cut short or damaged. Fetch it again."
    with (
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content.find(_MEMBER) != content.rfind(_MEMBER):
            return "holds several data sets. Export each to a file of its own."
    return None


def deleted_rows(file: Path) -> int:
    """How many rows of a .sas7bdat file were deleted in place. They stay in the file."""
    with file.open("rb") as stream:
        head = stream.read(_HEADER_SIZE + 8)
        word = 8 if head[_HAS_64_BITS] == 0x33 else 4
        order: Literal["little", "big"] = "little" if head[_IS_LITTLE_ENDIAN] else "big"

        def read(offset: int, size: int) -> bytes:
            stream.seek(offset)
            return stream.read(size)

        page = int.from_bytes(read(_HEADER_SIZE + 4 * (head[_IS_PADDED] == 0x33), 4), order)
        # A page has four words and eight bytes of its own, and then says where its records are.
        record = page + int.from_bytes(read(page + 4 * word + 8, word), order)
        if _ROW_SIZE_RECORD not in read(record, word):
            return 0
        return int.from_bytes(read(record + _DELETED_ROWS * word, word), order)
