"""Where queries run. All that differs between databases lives here."""

from knowable.columns import Column, Kind
from knowable.engines.base import (
    Aliased,
    Engine,
    QueryError,
    Relation,
    double,
    literal,
    select_list,
)
from knowable.engines.duck import DuckDB
