"""scikit-learn's way of passing data: `y`, `groups` and other roles as values beside the features.

They become further columns of the table, which the study then names. Rows are matched by position, as
scikit-learn matches them.
"""

from collections.abc import Collection, Mapping
from typing import Any

from knowable.errors import InputError
from knowable.study.arrays import as_column, as_table, came_as_matrix, is_array
from knowable.study.claims import Claim

_ROLES = ("target", "groups", "entity", "time", "site", "split", "episode")


def with_roles_as_columns(
    source: Any, test: Any, options: Mapping[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """The table and the test table with those columns, and the options with their names."""
    options = dict(options)
    if (y := options.pop("y", None)) is not None:
        if options.get("target") is not None:
            raise InputError("Give y or target, not both.")
        options["target"] = y
    of_test: dict[str, Any] = {}
    if _is_test_with_labels(test):
        unit = "groups" if options.get("groups") is not None else "entity"
        test, of_test = test[0], dict(zip(("target", unit), test[1:], strict=False))
    source, test = as_table(source), as_table(test)
    _refuse_unlike_matrices(source, test)
    by_value = [role for role in _ROLES if holds_values(options.get(role), source)]
    if isinstance(y, list | tuple | range) and "target" not in by_value:
        by_value.append("target")
    for role in _ROLES:
        if role not in by_value and is_array(options.get(role)):
            options[role] = list(options[role])
    if unmatched := of_test.keys() - by_value:
        role = _keyword(unmatched.pop())
        raise InputError(f"test has values for {role}, so give {role} as values too.")
    for role in by_value:
        taken = {
            *_frame(source, role).columns,
            *(() if test is None else _frame(test, role).columns),
        }
        columns = _columns(role, options[role])
        names = _unused_names(columns, taken)
        source = _with_columns(source, names, columns, _keyword(role))
        if role in of_test:
            held_out = _columns(role, of_test[role])
            if held_out.keys() == columns.keys():
                held_out = {name: held_out[name] for name in columns}
            test = _with_columns(test, names, held_out, f"the test's {_keyword(role)}")
        options |= _declaration(role, names, options)
    return source, test, options


def index_beside(features: Any) -> list[str]:
    """The named levels of a pandas index, which no model that is fitted on the frame sees."""
    levels = getattr(getattr(features, "index", None), "names", ())
    return [str(name) for name in levels if name is not None and name not in features.columns]


def with_predictions(source: Any, values: Any, keyword: str) -> tuple[Any, list[str]]:
    """The table with a column for each of `values`, and the names of those."""
    columns = _columns(keyword, values)
    names = _unused_names(columns, _frame(source, keyword).columns)
    return _with_columns(source, names, columns, keyword), names


def refuse_labels_by_position(second: object, function: str) -> None:
    """Only `audit` takes them so. Elsewhere the second argument has another meaning."""
    if is_array(second) or isinstance(second, list | tuple):
        raise InputError(f"Give the labels by keyword, as in {function}(X, y=y).")


def _is_test_with_labels(test: Any) -> bool:
    """As `(X_test, y_test)` or `(X_test, y_test, groups_test)`, and not two or three rows."""
    if not (isinstance(test, list | tuple) and len(test) in (2, 3)):
        return False
    return isinstance(test, tuple) or len(getattr(test[0], "shape", ())) > 1


def _refuse_unlike_matrices(source: Any, test: Any) -> None:
    """Columns that are known by their places alone cannot be matched in any other way."""
    if test is None or not (came_as_matrix(source) or came_as_matrix(test)):
        return
    if not (came_as_matrix(source) and came_as_matrix(test)):
        raise InputError("Give the training data and test alike: two frames, or two arrays.")
    if source.num_columns != test.num_columns:
        raise InputError(
            f"The training data has {source.num_columns:,} columns, but test has {test.num_columns:,}."
        )


def _keyword(role: str) -> str:
    return "y" if role == "target" else role


def holds_values(given: Any, source: Any) -> bool:
    """Whether a role is given as a value for each row, and not as the names of columns."""
    if hasattr(given, "tocsc") or hasattr(given, "columns"):
        return True
    if not (is_array(given) or isinstance(given, list | tuple | range)):
        return False
    if isinstance(source, Mapping) and source:
        source = next(iter(source.values()))
    if not is_array(given) and any(map(is_array, given[:1])):
        return True
    if not hasattr(type(source), "columns"):
        return is_array(given) and type(given).__name__ != "Index"
    known = set(map(str, _column_names(source)))
    parts = (part for one in given for part in (one if isinstance(one, list | tuple) else [one]))
    are_columns = all(isinstance(part, str) and part in known for part in parts)
    if hasattr(source, "__len__") and len(given) == len(source):
        # With few rows and many columns, a list of names may happen to be as long as the table.
        return not (are_columns and len(set(map(str, given))) == len(given))
    # No study names more columns than the table has. A shorter list is of names, though misspelt.
    return not are_columns and (is_array(given) or len(given) > len(known))


def _column_names(table: Any) -> Any:
    if hasattr(type(table), "collect_schema"):
        return table.collect_schema().names()
    return getattr(table, "column_names", None) or table.columns


def _columns(role: str, values: Any) -> dict[str, Any]:
    """The values as Arrow columns, under their own names or else the keyword."""
    keyword = _keyword(role)
    if hasattr(values, "columns"):
        frame = _frame(values, role)
        return {str(name): as_column(frame[name].to_native()) for name in frame.columns}
    if is_array(values) and isinstance(next(iter(values), None), tuple):
        # A MultiIndex, or a column of pairs. Each part is compared as a column of its own is.
        values = list(values)
    elif role != "target" and isinstance(values, list | tuple) and _is_whole_column(values[0]):
        return {f"{keyword}{place}": as_column(one) for place, one in enumerate(values)}
    if is_array(values) and getattr(values, "ndim", 1) == 1 and not _fields(values):
        name = getattr(values, "name", None)
        return {name if name and isinstance(name, str) else keyword: as_column(values)}
    if not len(values := as_table(list(values) if isinstance(values, range) else values)):
        raise InputError(f"{keyword} is empty.")
    if values.schema.metadata is None:
        return dict(zip(values.column_names, values.columns, strict=True))
    if values.num_columns == 1:
        return {keyword: values[0]}
    return {f"{keyword}{place}": column for place, column in enumerate(values.columns)}


def _is_whole_column(values: Any) -> bool:
    return is_array(values) and getattr(values, "ndim", 1) == 1


def _fields(values: Any) -> Any:
    return getattr(getattr(values, "dtype", None), "fields", None)


def _unused_names(columns: Collection[str], taken: Collection[Any]) -> list[str]:
    """A feature of the same name stays a feature, for a label that was left in X is a leak."""
    folded = {str(name).casefold() for name in taken}
    names = []
    for name in columns:
        while name.casefold() in folded:
            name += " (given)"
        names.append(name)
    return names


def _frame(table: Any, role: str) -> Any:
    import narwhals as nw

    if nw.dependencies.is_polars_lazyframe(table):
        table = table.collect()
    try:
        return nw.from_native(table, eager_only=True)
    except (TypeError, ValueError):
        raise InputError(
            f"{_keyword(role)} is given as values, so the features must be an array, a dict of lists, "
            "or a frame whose columns differ in name. Otherwise give the name of its column."
        ) from None


def _with_columns(table: Any, names: list[str], columns: dict[str, Any], keyword: str) -> Any:
    import narwhals as nw
    import pyarrow as pa

    frame = _frame(table, keyword)
    if len(columns) != len(names):
        raise InputError(f"{keyword} has {len(columns)} columns, and not {len(names)}.")
    added = pa.table(list(columns.values()), names)
    if len(added) != len(frame):
        raise InputError(f"{keyword} has {len(added):,} values, but there are {len(frame):,} rows.")
    if isinstance(table, pa.Table):
        for name in names:
            table = table.append_column(name, added[name])
        return table
    if frame.implementation.is_pandas():
        # Without their index, and with integers kept whole beside a gap.
        cells = added.to_pandas(integer_object_nulls=True)
        if table.columns.nlevels > 1:
            table = table.set_axis(table.columns.to_flat_index(), axis=1)
        return table.assign(**{name: cells[name].array for name in names})
    converted = nw.from_arrow(added, backend=frame.implementation)
    return frame.with_columns(*(converted[name] for name in names)).to_native()


def _declaration(role: str, names: list[str], options: Mapping[str, Any]) -> dict[str, Any]:
    kinds = [dtype.kind for dtype, *_ in (_fields(options[role]) or {}).values()]
    # scikit-survival keeps its targets as records of a truth value and a time.
    if role == "target" and len(kinds) == 2 and kinds.count("b") == 1:
        event = kinds.index("b")
        return {"target": {"event": names[event], "time": names[1 - event]}}
    if role != "groups":
        return {role: names if len(names) > 1 else names[0]}
    # Groups never cross a split. Nor does an entity, unless the model may be for its later times.
    claim = options.get("claim")
    may_recur = claim == Claim.LATER_TIMES or (claim is None and options.get("time") is not None)
    if options.get("entity") is None and not may_recur:
        return {"entity": names, "groups": None}
    return {"groups": [names]}
