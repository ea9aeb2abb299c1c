"""Sources as relations with settled types. The rules of time and identifiers live here, once."""

from knowable.tables.data import Data
