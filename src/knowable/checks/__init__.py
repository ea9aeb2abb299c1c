"""One module a check, in a folder a family. A module there is found without being listed."""

from knowable.checks.registry import FAMILIES, Check, all_checks, select_checks

__all__ = ["FAMILIES", "Check", "all_checks", "select_checks"]
