"""What ReadStat does not say about a SAS data set: whether it holds rows that were deleted in place."""

from pathlib import Path
from typing import Literal

# Offsets in the file's header. Each of the first two bytes is 0x33 where that holds.
_HAS_64_BITS, _IS_PADDED, _IS_LITTLE_ENDIAN, _HEADER_SIZE = 32, 35, 37, 196
# The first record of the first page begins with this, and has the count as its eighth word.
_ROW_SIZE_RECORD, _DELETED_ROWS = b"\xf7" * 4, 7


def deleted_rows(file: Path) -> int:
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
