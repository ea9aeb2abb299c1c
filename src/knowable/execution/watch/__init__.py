"""Observes training code as it runs.

`hooks` see the libraries' calls, `lineage` works out which rows each call was given, and `recorder`
keeps the result as a `Run`. `reading` looks at the code's text for what no call shows, `proof` runs
the code again on changed rows, and the checks of the `training` family judge it all.
"""
