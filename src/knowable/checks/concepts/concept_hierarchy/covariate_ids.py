"""The concepts in the covariate ids of OHDSI's FeatureExtraction.

The last three digits of an id are those of its analysis. What comes before them has one of four forms,
each from a query in that package's `inst/sql/sql_server`.
"""

from collections.abc import Collection
from itertools import product

from knowable.tables import Data
from knowable.tables.identifiers import settle_id

# Numbers of under four digits are too common in names to be taken for concepts.
FEWEST_DIGITS = 4
# MeasurementRangeGroup.sql adds one digit: below, within or above the normal range.
_RANGE_ANALYSES, _RANGE_GROUPS = range(709, 713), "123"
# DomainValueAsNumber.sql adds the last three digits of the unit's concept.
_VALUE_ANALYSES = (*range(705, 709), *range(809, 813))
# MeasObsValueAsConcept.sql keeps 20 bits of a hash of the concept, and 22 of one of its value.
_HASHED_ANALYSES = {
    "measurement": (704, *range(713, 717)),
    "observation": (802, *range(805, 809)),
}
_MULTIPLIER, _CONCEPT_BITS, _VALUE_BITS = 2654435769, 20, 22


def readings(covariate: str) -> list[str]:
    """The concepts that an id may spell out, the likeliest first.

    A study may number its own analyses, so the usual numbers only order the forms.
    """
    stem, analysis = covariate[:-3].lstrip("0"), int(covariate[-3:])
    in_range = stem[:-1] if stem.endswith(tuple(_RANGE_GROUPS)) else ""
    with_unit = stem[:-3]
    if analysis in _RANGE_ANALYSES:
        forms = [in_range, stem]
    elif analysis in _VALUE_ANALYSES:
        forms = [with_unit, stem]
    else:
        forms = [stem, in_range, with_unit]
    return [concept for concept in forms if len(concept) >= FEWEST_DIGITS]


def unhashed(data: Data, covariates: Collection[str]) -> dict[str, list[str]]:
    """The concept and the value of each hashed id, found among the pairs that the records hold."""
    found: dict[str, list[str]] = {}
    for source, analyses in _HASHED_ANALYSES.items():
        wanted = [id_ for id_ in covariates if int(id_[-3:]) in analyses and _may_be_hashed(id_)]
        if not wanted or source not in data.study.events:
            continue
        by_hash: dict[int, list[str]] = {}
        for concept, value in _recorded_pairs(data, source):
            for high, low in product(_hashes(concept, _CONCEPT_BITS), _hashes(value, _VALUE_BITS)):
                by_hash.setdefault((high << _VALUE_BITS) + low, []).extend((concept, value))
        found |= {id_: by_hash[int(id_[:-3])] for id_ in wanted if int(id_[:-3]) in by_hash}
    return found


def _may_be_hashed(covariate: str) -> bool:
    """Plain analyses share some of the numbers, and their stem is a concept, which has 32 bits."""
    return int(covariate[:-3] or 0) >= 2**31 or int(covariate[-3:]) not in (704, 802)


def _recorded_pairs(data: Data, source: str) -> list[tuple[str, str]]:
    table = data.sources.events(source)
    columns = [table.find(name) for name in (f"{source}_concept_id", "value_as_concept_id")]
    texts = [settle_id(table, column).text for column in columns if column]
    if len(texts) < len(columns):
        return []
    pairs = table.engine.rows(f"SELECT DISTINCT {', '.join(texts)} FROM {table.sql} ORDER BY 1, 2")
    return [pair for pair in pairs if all(code and code.isdecimal() for code in pair)]


def _hashes(concept: str, bits: int) -> set[int]:
    """The query divides and then casts, which truncates in some databases and rounds in others."""
    scaled, divisor = int(concept) * _MULTIPLIER, 2 ** (32 - bits)
    return {(scaled + half) // divisor % 2**bits for half in (0, divisor // 2)}
