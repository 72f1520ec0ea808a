"""Reads what users pass as data, and says clearly what is wrong with it."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from isl_jax.storage.codec import is_storable


class Table(NamedTuple):
    """`(n, d)` float64 values, the shape of one row, and a name or number for each column."""

    values: np.ndarray
    row_shape: tuple[int, ...]
    names: tuple[Hashable, ...]


def _plain(name: Hashable) -> Hashable:
    """A column's name as a saved file can hold it: dates and the like become text."""
    return name if is_storable(name) else str(name)


def _not_numeric(
    cells: np.ndarray, names: tuple[Hashable, ...], argument: str, first_row: int
) -> ValueError:
    for row, column in np.ndindex(cells.shape):
        try:
            float(cells[row, column])
        except (TypeError, ValueError):
            break
    return ValueError(
        f"{argument} column {names[column]!r} is not numeric: row {first_row + row} holds "
        f"{cells[row, column]!r}. Drop the column or encode it as numbers."
    )


def read_table(
    data: Any, argument: str = "data", *, fewest: int = 2, gaps: bool = False, first_row: int = 0
) -> Table:
    """Converts a list, an array, a Series or a DataFrame.

    Args:
        data: Rows along the first axis.
        argument: The name to use in errors.
        fewest: The least number of rows.
        gaps: Whether NaN is allowed.
        first_row: The first row's number in errors.
    """
    is_pandas = hasattr(data, "iloc")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} must have rows of equal length: {error}") from None
    if array.ndim == 0 or len(array) < fewest or array.size == 0:
        raise ValueError(
            f"{argument} needs at least {fewest} rows and 1 column, but has shape {array.shape}."
        )
    names = tuple(getattr(data, "columns", range(math.prod(array.shape[1:]))))
    if is_pandas and array.ndim == 1 and data.name is not None:
        names = (data.name,)
    names = tuple(map(_plain, names))
    if array.dtype.kind in "cmM":
        raise TypeError(f"{argument} has dtype {array.dtype}. Convert it to real numbers first.")
    missing = np.asarray(data.isna()) if is_pandas else np.ma.getmask(data)
    if missing.any():
        array = np.where(missing, np.nan, array.astype(object))
    cells = array.reshape(len(array), -1)
    try:
        values = cells.astype(float)
    except (TypeError, ValueError):
        raise _not_numeric(cells, names, argument, first_row) from None
    faulty = np.isinf(values) if gaps else ~np.isfinite(values)
    if faulty.any():
        row, column = np.unravel_index(faulty.argmax(), faulty.shape)
        raise ValueError(
            f"{argument} column {names[column]!r} holds {values[row, column]} in row "
            f"{first_row + row}. Drop or fill the rows that are not finite."
        )
    return Table(values, array.shape[1:], names)


def per_column(option: Any, table: Table, argument: str) -> list[tuple[Any, Any]]:
    """Expands an option into a (lower, upper) pair for each column.

    The option is one value or pair for all columns, or a mapping from names or numbers to those.
    """
    if not isinstance(option, Mapping):
        option = dict.fromkeys(table.names, option)
    pairs: list[Any] = [(None, None)] * len(table.names)
    for name, value in option.items():
        positions = [j for j, own in enumerate(table.names) if own == _plain(name)]
        if not positions and name not in range(len(pairs)):
            raise ValueError(
                f"{argument} names column {name!r}, but the columns are {table.names}."
            )
        if np.shape(value) not in ((), (2,)):
            raise ValueError(f"{argument} takes a (lower, upper) pair for a column, got {value!r}.")
        for position in positions or [name]:
            pairs[position] = tuple(x if x is None else float(x) for x in np.resize(value, 2))
    return pairs


def in_order_of(data: Any, argument: str, names: tuple[Hashable, ...]) -> Any:
    """Picks a DataFrame's columns by the names that a model was fitted with, if it had any."""
    own = tuple(map(_plain, data.columns)) if hasattr(data, "iloc") and data.ndim == 2 else names
    if names in (own, tuple(range(len(names)))):
        return data
    missing = [name for name in names if name not in own]
    if missing:
        raise ValueError(
            f"{argument} lacks the columns {missing}, which the model was fitted with."
        )
    return data.iloc[:, [own.index(name) for name in names]]


def read_like(
    data: Any,
    argument: str,
    row_shape: tuple[int, ...],
    names: tuple[Hashable, ...],
    fewest: int = 1,
) -> Table:
    """Reads rows that must have the columns that a model was fitted with."""
    table = read_table(in_order_of(data, argument, names), argument, fewest=fewest)
    if (table.row_shape or (1,)) != (row_shape or (1,)):
        raise ValueError(
            f"{argument} must have rows of shape {row_shape}, as in the fit, but its shape is "
            f"{(len(table.values), *table.row_shape)}. For one row, pass [row]."
        )
    return table
