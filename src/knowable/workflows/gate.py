"""The one-line gate for pipelines."""

from typing import Any

from knowable.errors import EmptyError, LeakError
from knowable.study.keys import Source
from knowable.workflows.audit import audit


def assert_no_temporal_leakage(
    events: Source,
    index_dates: Source,
    event_date_col: str = "event_date",
    strict: bool = True,
    *,
    person_id_col: str = "person_id",
    index_date_col: str = "index_date",
    zone: str | None = None,
    **reading: Any,
) -> None:
    """Raise `AssertionError` unless every event was available at its own person's index date.

    It also raises when events could not be compared: no date, no identifier, an identifier that
    only nearly matches, or no match at all. Events of people outside the cohort are harmless.

    Args:
        events: The records behind the features, as a data frame or a path.
        index_dates: One row for each prediction.
        event_date_col: The column of `events` that dates each record.
        strict: Whether an event at the index date itself is a leak.
        person_id_col: The identifier, in both tables.
        index_date_col: The column of `index_dates` that holds the moment of prediction.
        zone: The clock in which zoned and naive times are compared.
        reading: Options for reading both tables, such as `date_format`.

    Example, on the files that `demo` writes:
        >>> knowable.assert_no_temporal_leakage(
        ...     "knowable-demo/leaky-labs.csv", "knowable-demo/leaky-stays.csv", "drawn",
        ...     person_id_col="patient", index_date_col="discharged",
        ... )
        Traceback (most recent call last):
        knowable.errors.LeakError: VIOLATION  This score cannot be believed: ...
    """
    source = {"source": events, "time": event_date_col, **reading}
    try:
        report = audit(
            index_dates,
            entity=person_id_col,
            time=index_date_col,
            boundary="before" if strict else "through",
            zone=zone,
            events={"events": source},
            only=["late-events", "id-mismatch"],
            details=False,
            **reading,
        )
    except EmptyError as error:
        raise LeakError(f"Nothing could be compared: {error}") from None
    report.raise_for_leaks()
