"""Where queries run. All that differs between databases lives here."""

from knowable.engines.base import Column, Engine, Kind, QueryError, Relation, literal
from knowable.engines.duck import DuckDB

__all__ = ["Column", "DuckDB", "Engine", "Kind", "QueryError", "Relation", "literal"]
