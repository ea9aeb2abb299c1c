"""Each reason for which a proof cannot be had, and what the user can do about it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Obstacle:
    cause: str
    """Completes the sentence "The score could not be proved, since ..."."""
    remedy: str


NOT_LOADED = Obstacle(
    "its held-out rows come from no file or data set that was seen being loaded",
    "Save the table, and have the code read it with pandas, Polars or numpy.",
)
ROWS_LOOK_ALIKE = Obstacle(
    "none of its held-out rows can be told apart from the file's other rows",
    "Give each row an identifier in the file, and pass the model a pandas frame with its index.",
)
DOES_NOT_REPEAT = Obstacle(
    "it does not repeat: a second run on the same data gave other rows or other predictions",
    "Make the code give the same result twice: fix its seeds, and do not read the clock.",
)
TARGET_UNKNOWN = Obstacle(
    "its target is no column of the loaded table, nor seen to come from later rows",
    "Save the target as a column of the table that the code loads.",
)
ONE_LABEL = Obstacle(
    "no held-out row could be given another label",
    "Run it on rows whose labels differ.",
)
NO_FEATURE_CHANGED = Obstacle(
    "no feature column could be changed: the code may sort, join or split by each of them",
    "See that each count, mean or code of an identifier is taken from the training rows, "
    "or test the feature code with knowable probe.",
)


def too_many_sets(most: int) -> Obstacle:
    return Obstacle(
        f"the code has too many sets of held-out rows, and only the last {most} got further runs",
        "Score the models on the same held-out rows, or prove that part of the code by itself.",
    )


def failed_unchanged(error: str) -> Obstacle:
    return Obstacle(
        f"it failed when it was run again unchanged ({error})",
        "Make the code run a second time from the same files, with no input and no other program. "
        "KNOWABLE_DEBUG=1 shows that run's traceback.",
    )


def failed_when_changed(what: str, error: str) -> Obstacle:
    return Obstacle(
        f"it failed with the held-out {what} changed ({error})",
        f"Take out any assertion or lookup that needs the file's exact {what}. "
        "KNOWABLE_DEBUG=1 shows that run's traceback.",
    )


def score_not_reached(what: str) -> Obstacle:
    return Obstacle(
        f"with the held-out {what} changed, it did not reach that score",
        f"Take that score whatever the held-out {what} are, and not under a condition on them.",
    )


def split_moves(what: str) -> Obstacle:
    return Obstacle(
        f"its split moves with the held-out {what}",
        "Split before any step that drops or adds rows by their values, and do so by position, date or "
        "identifier, or with one of scikit-learn's splitters.",
    )


def training_rows_lost(what: str) -> Obstacle:
    return Obstacle(
        f"its training rows could not be found again with the held-out {what} changed",
        "Pass the model a pandas frame with its index, by which its rows can be followed.",
    )
