"""Linux's Landlock, with which a process gives up the right to write, for itself and all that it starts."""

import ctypes
import os
import struct
import sys
from pathlib import Path

# The numbers of the system calls, which are the same on every architecture, from <linux/landlock.h>.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE_FILE = 1 << 1
# Bits 4 to 12: removing a file or a folder, and making one of each kind.
_REMOVE_AND_MAKE = 0b1_1111_1111 << 4
_MOVE, _TRUNCATE = 1 << 13, 1 << 14
# The version that first covers truncation, without which a file could still be emptied.
_LEAST_VERSION = 3


def allow_writes_only_in(folders: list[Path], files: list[Path]) -> bool:
    """Whether the kernel now refuses all other writes."""
    if sys.platform != "linux":
        return False
    libc, number = ctypes.CDLL(None), ctypes.c_long
    if (
        libc.syscall(number(_CREATE_RULESET), None, number(0), number(_ASK_VERSION))
        < _LEAST_VERSION
    ):
        return False
    everything = _WRITE_FILE | _REMOVE_AND_MAKE | _MOVE | _TRUNCATE
    rules = libc.syscall(
        number(_CREATE_RULESET), struct.pack("=Q", everything), number(8), number(0)
    )
    if rules < 0:
        return False
    rights = dict.fromkeys(folders, everything) | dict.fromkeys(files, _WRITE_FILE | _TRUNCATE)
    for path in filter(Path.exists, rights):
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights[path], handle)
        libc.syscall(number(_ADD_RULE), number(rules), number(_PATH_BENEATH), rule, number(0))
        os.close(handle)
    libc.prctl(_NO_NEW_PRIVILEGES, number(1), number(0), number(0), number(0))
    is_on = libc.syscall(number(_RESTRICT_SELF), number(rules), number(0)) == 0
    os.close(rules)
    return bool(is_on)
