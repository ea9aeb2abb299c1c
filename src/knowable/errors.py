"""The errors that users meet."""

from collections.abc import Iterable
from difflib import get_close_matches

# More choices than these would bury the message.
_MOST_LISTED = 20


class InputError(ValueError):
    """The study, an option or a file cannot be used as given. The message says how to mend it."""


class EmptyError(InputError):
    """A table has no rows."""


class WarehouseError(InputError):
    """A database could not be reached, or refused a query."""


class ScriptError(RuntimeError):
    """The watched code failed, so there is no verdict."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


class CheckError(RuntimeError):
    """A check crashed, so there is no verdict."""


class LeakError(AssertionError):
    """A gate met a violation, or rows that it could not compare."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid choice nearest to `name`, or else lists the choices."""
    choices = {choice.casefold(): choice for choice in valid}
    if near := get_close_matches(name.casefold(), choices, n=1):
        return f"Did you mean {choices[near[0]]!r}?"
    listed = ", ".join(repr(choice) for choice in list(choices.values())[:_MOST_LISTED])
    more = len(choices) - _MOST_LISTED
    return f"Choose from: {listed}" + (f" and {more} more." if more > 0 else ".")
