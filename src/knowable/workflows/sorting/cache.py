"""Keeps a model's answers, so that a run repeats and a column is paid for once."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from knowable.study import ColumnSpec

from .endpoint import Endpoint
from .replies import answer
from .request import INSTRUCTIONS, Described, Request


class Cache:
    """One file for each model, question and table. A line holds a column's digest, bin and reason."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        folder = Path(os.environ.get("KNOWABLE_CACHE") or user_cache_path("knowable"))
        asked = (endpoint.identity, INSTRUCTIONS, request.context, sorted(request.all_names))
        self._file = folder / "answers" / f"{_digest(asked)}.jsonl"
        self._answers: dict[str, ColumnSpec | None] = {}
        self.is_writable = True
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                # A line that an interrupted run left half written is only asked about again.
                with suppress(ValueError, TypeError):
                    digest, bin_word, why = json.loads(line)
                    self._answers.setdefault(digest, answer(bin_word, why))

    def get(self, column: Described) -> ColumnSpec | None:
        return self._answers.get(_digest(column))

    def add(self, answers: Iterable[tuple[Described, ColumnSpec]]) -> None:
        lines = [json.dumps([_digest(column), spec.bin, spec.why]) for column, spec in answers]
        if not lines:
            return
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._file.open("a", encoding="ascii") as file:
                file.write("\n".join(["", *lines]))
        except OSError:
            self.is_writable = False


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
