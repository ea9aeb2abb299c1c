"""The parts of the write-up under which a check's findings appear."""

from typing import Literal

Leakage = Literal[
    "no-test-set",
    "preprocessing",
    "selection",
    "duplicates",
    "features",
    "time",
    "dependence",
    "sampling",
]
"""The eight kinds of Kapoor and Narayanan (2023), in their order. `reports/writeup.py` titles them."""

Question = Literal[
    "unique-key", "split-unit", "split-in-time", "copies", "site", "record-times", "fitting"
]
"""What the write-up leaves for the author to answer, unless a check has answered it."""
