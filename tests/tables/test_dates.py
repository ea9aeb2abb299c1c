"""Written dates are read as what was written, or refused. They are never read as something else."""

from contextlib import suppress
from datetime import datetime

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from knowable import InputError
from knowable.sources.loading import load_data
from knowable.study import as_study

DAYS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%Y%m%d",
    "%d %b %Y",
    "%B %d, %Y",
    "%y-%m-%d",
    "%d-%b-%y",
]
CLOCKS = ["", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.%f"]


def read(cells):
    data = load_data(as_study(pa.table({"t": cells}), time="t"))
    query = f"SELECT make_timestamp(moment) FROM {data.examples.core} ORDER BY row_no"
    return [moment for (moment,) in data.engine.rows(query)]


@settings(max_examples=120)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2025, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(DAYS),
    st.sampled_from(CLOCKS),
)
def test_any_spelling(times, day, clock):
    cells = [time.strftime(day + clock) for time in times]
    with suppress(InputError):
        assert read(cells) == [datetime.strptime(cell, day + clock) for cell in cells]


@settings(max_examples=120)
@given(
    st.lists(
        st.from_regex(
            r"[0-9]{1,4}[-/. ][0-9a-zA-Z]{1,3}[-/., ]{1,2}[0-9]{1,5}([T ][0-9:.+Z' -]{1,14})?",
            fullmatch=True,
        ),
        min_size=1,
        max_size=2,
    )
)
def test_anything_like_a_date(cells):
    with suppress(InputError):
        assert None not in read(cells)
