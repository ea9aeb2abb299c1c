"""Sorts columns by what they mean, for `sort` and for the `model` of `audit`, `init` and `watch`.

`request.py` holds all that a model is told. `asking.py` puts it to the model in batches, through
`endpoint.py` and `cache.py`, and `replies.py` reads what comes back. `offline.py` guesses where there is
no model. `dictionary.py` reads descriptions, with `documents.py`, which a file of answers shares.
`proposals.py` lays the answers over a study's own bins, and `summary.py` reports.
"""
