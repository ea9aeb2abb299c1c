"""The conditions of a `where`, as SQL over a source's table."""

from collections.abc import Callable, Sequence

from knowable.engines import Column, Kind, double, literal
from knowable.errors import InputError
from knowable.study.recipes import Codes, Condition, Range, Scalar
from knowable.tables.hierarchy import Hierarchy, is_among
from knowable.tables.identifiers import settle_id
from knowable.tables.numbers import no_number, settle_numbers
from knowable.tables.table import Table

_COMPARISONS = {"min": ">=", "max": "<=", "above": ">", "below": "<"}


class Conditions:
    def __init__(self, table: Table, hierarchy: Callable[[], Hierarchy | None]) -> None:
        """`hierarchy` is called only if a condition asks for descendants."""
        self._table, self._hierarchy = table, hierarchy
        self._numbers: dict[Column, str | None] = {}
        self._descendants: dict[tuple[Column, tuple[str, ...]], str] = {}

    def number(self, column: Column) -> str | None:
        """SQL for the column, if it holds nothing but numbers."""
        if column not in self._numbers:
            self._numbers[column] = settle_numbers(self._table, [column]).get(column)
        return self._numbers[column]

    def meets(self, column: Column, condition: Condition, key: str) -> str:
        """`key` is where the study gives the condition."""
        if isinstance(condition, Range):
            return self._in_range(column, condition)
        if isinstance(condition, Codes):
            return self._has_code(column, condition, key)
        return self._is_one_of(column, condition)

    def _in_range(self, column: Column, condition: Range) -> str:
        if not (number := self.number(column)):
            raise no_number(self._table, column, "the column has no range")
        bounds = condition.model_dump(exclude_none=True).items()
        each = [f"{number} {_COMPARISONS[side]} {double(bound)}" for side, bound in bounds]
        return " AND ".join(each) or "TRUE"

    def _is_one_of(self, column: Column, values: Sequence[Scalar]) -> str:
        if column.kind is Kind.INTEGER and all(type(value) is int for value in values):
            return f"{column.sql} IN ({', '.join(map(str, values))})"
        listed: dict[str, list[str]] = {}
        for value in values:
            cell, spellings = self._compared(column, value)
            listed.setdefault(cell, []).append(spellings)
        tests = [f"{cell} IN ({', '.join(spellings)})" for cell, spellings in listed.items()]
        return f"({' OR '.join(tests)})"

    def _compared(self, column: Column, value: Scalar) -> tuple[str, str]:
        """SQL for the column in the terms of `value`, and for what it may then equal."""
        if isinstance(value, bool):
            text = self._table.text(column, category=True)
            return f"lower({text})", "'true', '1'" if value else "'false', '0'"
        if not isinstance(value, str) and abs(value) < 2**53 and (number := self.number(column)):
            is_short = column.kind is Kind.FLOAT32
            return number, f"CAST({double(value)} AS FLOAT)" if is_short else double(value)
        # What the study asks for by name is a value, even if it looks like a missing one.
        return self._table.as_written(column), literal(str(value).strip())

    def _has_code(self, column: Column, codes: Codes, key: str) -> str:
        ways = []
        if codes.among:
            ways.append(self._is_one_of(column, codes.among))
        if codes.starts_with:
            ways += self._starts_with(column, codes.starts_with)
        if codes.descendants_of:
            ways.append(self._descends(column, codes.descendants_of, key))
        chosen = " OR ".join(ways) or f"{self._table.text(column, category=True)} IS NOT NULL"
        if not codes.excluding:
            return f"({chosen})"
        return f"(({chosen}) AND NOT COALESCE({self.meets(column, codes.excluding, key)}, FALSE))"

    def _starts_with(self, column: Column, prefixes: Sequence[str]) -> list[str]:
        """One test for each length of prefix. Unlike LIKE, it gives no character a meaning."""
        table = self._table
        text = table.as_written(column)
        if column.kind.numeric and column.name not in table.value_labels:
            text = settle_id(table, column).text
        by_length: dict[int, list[str]] = {}
        for prefix in prefixes:
            by_length.setdefault(len(prefix), []).append(literal(prefix))
        return [
            f"substring({text}, 1, {length}) IN ({', '.join(listed)})"
            for length, listed in by_length.items()
        ]

    def _descends(self, column: Column, concepts: tuple[str, ...], key: str) -> str:
        if (column, concepts) not in self._descendants:
            family = self._with_descendants(column, concepts, key)
            self._descendants[column, concepts] = is_among(self._table, column, family)
        return self._descendants[column, concepts]

    def _with_descendants(self, column: Column, concepts: Sequence[str], key: str) -> set[str]:
        table, hierarchy = self._table, self._hierarchy()
        if hierarchy is None:
            raise InputError(
                f"{key}: descendants_of needs a hierarchy of concepts, and the study has none. Give "
                "[hierarchy] a source, such as OMOP's concept_ancestor, or list the codes with among."
            )
        for concept in sorted(set(concepts) - hierarchy.known(concepts)):
            if not table.any_row(is_among(table, column, [concept])):
                raise InputError(
                    f"{key}: the concept {concept!r} is neither in the hierarchy nor in "
                    f"{table.place(column)}. Check its spelling, and the vocabulary's version."
                )
        return {*concepts, *hierarchy.below(concepts)}
