"""Which file of a folder holds which OMOP table."""

import re
from dataclasses import dataclass
from pathlib import Path

from knowable.errors import InputError
from knowable.sources.files import Shards, is_table_file
from knowable.tables.words import word_set

# Every table of CDM 5.3 and 5.4.
CDM_TABLES = word_set(
    "attribute_definition care_site cdm_source cohort cohort_attribute cohort_definition concept "
    "concept_ancestor concept_class concept_relationship concept_synonym condition_era "
    "condition_occurrence cost death "
    "device_exposure domain dose_era drug_era drug_exposure drug_strength episode "
    "episode_event fact_relationship location measurement metadata note note_nlp observation "
    "observation_period payer_plan_period person procedure_occurrence provider relationship "
    "source_to_concept_map specimen visit_detail visit_occurrence vocabulary"
)
# What exports add to the name of each piece: _1, -00003-of-00010, .part2, _2021.
_PIECE = re.compile(r"([-_. ]*(part|chunk|shard|of)?[-_. ]*[0-9]+)+$")
_ENDING = re.compile(r"(\.[a-z][a-z0-9]{0,7})?(\.(gz|bz2|xz|zip|zst|snappy))?$")


@dataclass(frozen=True)
class Listing:
    tables: dict[str, Path | Shards]
    lookalikes: dict[Path, str]
    """Files whose name holds that of a table, and something more."""
    unrelated: list[Path]
    """Tables and folders whose names hold that of no OMOP table."""


def is_cdm_table(name: str) -> bool:
    return _PIECE.sub("", _stem(name)) in CDM_TABLES


def list_folder(folder: Path) -> Listing:
    pieces: dict[str, list[Path]] = {}
    lookalikes, unrelated = {}, []
    for file in sorted(folder.iterdir()):
        if file.name.startswith((".", "~$")):
            continue
        readable = file.is_dir() or is_table_file(file) or not file.suffix
        if readable and is_cdm_table(file.name):
            pieces.setdefault(_PIECE.sub("", _stem(file.name)), []).append(file)
        elif table := named_in(file.name):
            lookalikes[file] = table
        elif file.is_dir() or is_table_file(file):
            unrelated.append(file)
    tables = {table: _as_one(files) for table, files in pieces.items()}
    return Listing(tables, lookalikes, unrelated)


def named_in(name: str) -> str | None:
    """The table whose name stands among the words of this one. `note_nlp` is not `note`."""
    words = "_" + re.sub("[^a-z]+", "_", name.lower()) + "_"
    tables = [table for table in CDM_TABLES if f"_{table}_" in words or f"_{table}s_" in words]
    return max(sorted(tables), key=len, default=None)


def _stem(name: str) -> str:
    stem = _ENDING.sub("", name.lower().replace(".snappy.", "."), count=1)
    return stem.replace("-", "_").replace(" ", "_")


def _as_one(files: list[Path]) -> Path | Shards:
    seen: dict[str, Path] = {}
    for file in files:
        if (twin := seen.setdefault(_stem(file.name), file)) != file:
            raise InputError(
                f"{file.parent} holds both {twin.name} and {file.name}, and they may differ. Move one."
            )
    return files[0] if len(files) == 1 else Shards(tuple(files))
