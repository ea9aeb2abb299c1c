"""Names and labels, taken word by word."""

import re


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def tokens(name: str) -> list[str]:
    """The words of `patientID` or `n_visits_90d`, in lower case and without digits."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+|#", spaced.casefold())
