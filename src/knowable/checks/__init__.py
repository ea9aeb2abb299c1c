"""One module or folder a check, in a folder a family. It is found there without being listed."""

from knowable.checks.registry import Check, all_checks, by_precedence, families, select_checks
