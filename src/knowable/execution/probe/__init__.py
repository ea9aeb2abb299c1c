"""Tests feature code by running it on data from which the unknowable was taken away.

The code first runs on all of the data, which gives the *baseline*. Each later run edits the input,
and a feature has *moved* on the examples where it then differs from the baseline. If the edit
touched only what an example could not know, a feature that moves on that example is a *leak*.
The user's code may be slow, so all of the searches share one budget of runs.

One run:

- `code` loads the user's function or query.
- `frames` holds the input tables, and applies an `Edit` to a copy of one.
- `runs` calls the code within the budget, and `alignment` lines its output up with the examples.
- `comparing` says where two outputs differ by more than noise or a recoding.

The searches, in the order in which they spend the budget. Start reading at `unknowable`.

1. `controls` sorts the outputs into a `Probe`: which are features, and which cannot be judged.
   `external` finds code that reads data of its own, and `ties` finds code that picks one of several
   records from the same time.
2. `unknowable` serves the check `reads-future`. It runs two searches, which record `leaks`.
   - `own_row` gives other values to an example's own label and its other unknown cells.
     `unknown_columns` says which cells those are.
   - `future` removes what came after a moment, with the `Cutter` of `cuts`. For each leak,
     `pooling` then tells whether it is only a statistic of all examples, as in a scaler, and
     `diagnosis` tells what it reads and how far ahead.
3. `held_out` serves the check `reads-test`. It edits the held-out examples, and compares the
   training rows.

`private_names` says which outputs a report must not name. The findings are worded in `checks.code`.
"""
