"""Opens each database once, and finds a table in it."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowable.engines.base import Engine, Relation
from knowable.engines.billing import current_bill
from knowable.engines.duck import DuckDB
from knowable.errors import InputError
from knowable.study.warehouses import Warehouse

if TYPE_CHECKING:
    from knowable.engines.remote import Remote

_CLASSES = {"postgres": "Postgres", "spark": "Spark", "bigquery": "BigQuery"}


class Connections:
    def __init__(self, max_gigabytes: float = 0) -> None:
        self.local, self._bill = DuckDB(), current_bill(max_gigabytes)
        self.remote: dict[object, Remote] = {}

    def open(self, place: Warehouse) -> tuple[Engine, Relation]:
        name = [*filter(None, place.schema_name.split(".")), *(place.table or "").split(".")]
        if place.kind == "duckdb":
            return self.local, self.local.attach_database(self._file(place), name, place.query)
        engine: Any = self._engine(place)
        if place.frame is not None:
            return engine, engine.attach_frame(place.frame)
        relation = engine.attach_query(place.query) if place.query else engine.attach_table(name)
        return engine, relation

    def tables(self, place: Warehouse) -> list[str]:
        if place.kind == "duckdb":
            return self.local.tables_in(self._file(place), place.schema_name)
        return self._engine(place).tables(place.schema_name)

    def _file(self, place: Warehouse) -> Any:
        return place.connection or Path(_expanded(str(place.url)).removeprefix("duckdb:///"))

    def _engine(self, place: Warehouse) -> "Remote":
        handle = place.frame.sparkSession if place.frame is not None else place.connection
        key = id(handle) if handle is not None else place.url
        if key not in self.remote:
            try:
                module = import_module(f"knowable.engines.{place.kind}")
            except ImportError:
                install = f'pip install ".[{place.kind}]"'
                raise InputError(f"This source needs the {place.kind} extra: {install}.") from None
            if handle is None:
                handle = _expanded(str(place.url))
            billing = {"bill": self._bill} if place.kind == "bigquery" else {}
            self.remote[key] = getattr(module, _CLASSES[place.kind])(handle, **billing)
        return self.remote[key]


def _expanded(url: str) -> str:
    """The URL with each ${NAME} replaced by that environment variable."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(f"A url needs the environment variable {match[1]}, which is not set.")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, url)
