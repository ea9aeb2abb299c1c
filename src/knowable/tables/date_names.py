"""What a name suggests that a column of dates is the date of."""

from knowable.tables.column_names import hint
from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens, word_set

_DATES = word_set("date datetime timestamp ts unixtime")
_MOMENTS = word_set("index prediction snapshot cutoff asof start created admit admission")
# Dates that describe a person or a thing, as its age does, and do not say when its row came about.
_ATTRIBUTES = word_set(
    "signup signed join joined joining registered registration since member membership hire hired "
    "opened founded established incorporated built constructed renovated manufactured installed "
    "issued licence license release released launch launched graduation married first earliest last "
    "latest previous prior expiry expiration expires due maturity renewal updated modified end"
)


def names_birth(name: str) -> bool:
    return name in WORDS["birth"]


def names_date(name: str) -> bool:
    """Whether a column of numbers may be dates, such as 20210301 or the seconds since 1970."""
    return bool(_DATES & set(tokens(name)[-1:]))


def names_moment(name: str) -> bool:
    """Whether it is a usual name for the moment of prediction."""
    return bool(_MOMENTS & set(tokens(name)))


def follows_the_outcome(name: str) -> bool:
    """Whether it sounds like the date of a discharge or a refund, and so cannot be the moment."""
    return hint(name, None, [], dated=True) is not None and not names_moment(name)


def may_date_the_row(name: str) -> bool:
    """Whether nothing in the name says that the date is an attribute, or follows the outcome."""
    return not (_ATTRIBUTES & set(tokens(name)) or follows_the_outcome(name))
