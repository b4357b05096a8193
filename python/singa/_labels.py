"""Labelled data: joins samples with labels that are apart from them, as scikit-learn has them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from singa._data import (
    Data,
    as_array,
    as_column,
    columns_of,
    from_arrays,
    from_columns,
    is_frame,
    is_image,
    require_one_index,
)
from singa._errors import InputError
from singa._library import Handle

_IMAGES_NEED_FILES = (
    "to train or test on images, give their folder, a table of their paths, or one array of pixels"
)


def _is_rows(data: Data) -> bool:
    return isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)


def _table_of(data: Data) -> dict[str, NDArray[Any]] | None:
    if _is_rows(data):
        keys = dict.fromkeys(key for row in data for key in row)
        return columns_of({key: [row.get(key) for row in data] for key in keys})
    return columns_of(data) if is_frame(data) or isinstance(data, Mapping) else None


def names_columns(target: object, data: Data) -> bool:
    """Whether a target is the name of a column or a list of names, and not the labels."""
    if target is None or isinstance(target, str | int):
        return True
    if isinstance(data, str | os.PathLike):
        return isinstance(target, list | tuple)
    if not isinstance(target, list | tuple) or not (table := _table_of(data)):
        return False
    rows = len(next(iter(table.values())))
    return len(target) <= min(len(table), rows - 1) or all(str(name) in table for name in target)


def as_rows(data: Data) -> Data:
    """Make rows of a list of documents, or of a list of chats that are lists of turns."""
    if not isinstance(data, list | tuple) or len(data) < 2:
        return data
    if isinstance(data[0], str):
        return [{"text": text} for text in data]
    return [{"messages": turns} for turns in data] if _is_rows(data[0]) else data


def require_cells(data: Data, exempt: list[Any]) -> None:
    """Refuse a column of images or of vectors, which a table would take for texts."""
    if not (is_frame(data) or isinstance(data, Mapping) or _is_rows(data)):
        return
    passed = {str(name) for names in exempt for name in np.atleast_1d(names)}
    top = data[:8] if _is_rows(data) else data.head(8) if hasattr(data, "head") else data
    for name, values in (_table_of(top) or {}).items():
        for cell in values[:8] if values.dtype == object and name not in passed else ():
            if hasattr(cell, "getbands"):
                raise InputError(f'the column "{name}" holds images; {_IMAGES_NEED_FILES}')
            if (
                isinstance(cell, list | np.ndarray)
                and len(cell)
                and isinstance(cell[0], float | np.floating)
            ):
                raise InputError(f'the column "{name}" holds vectors; give each value a column')


def with_labels(
    data: Data, labels: Data, model: Mapping[str, Any] | None = None
) -> tuple[Handle, list[str]]:
    """Return the joined data, and its columns of labels if it is a table.

    `model` is the description of a model whose names of columns the table is to have.
    """
    known = model or {}
    if data is None or isinstance(data, str | os.PathLike):
        raise InputError("a file has its own labels; they can be given only for data in memory")
    require_one_index([data, labels])
    if isinstance(data, list | tuple) and data and is_image(data[0]):
        raise InputError(_IMAGES_NEED_FILES)
    table = None if known.get("reads") == "arrays" else _table_of(data)
    if table is None:
        table = _columns_without_names(data, known)
    if table is None:
        return from_arrays({"x": data, "y": labels}), []

    values = as_array(labels) if is_frame(labels) or getattr(labels, "ndim", 1) > 1 else None
    columns = [as_column(labels)] if values is None else list(values.T)
    if is_frame(labels):
        names = [str(name) for name in getattr(labels, "column_names", None) or labels.columns]
    elif len(columns) == 1:
        names = [str(getattr(labels, "name", None) or "target")]
    else:
        names = [f"target{number + 1}" for number in range(len(columns))]
    if model and len(known["targets"]) == len(names) and set(known["targets"]) != set(names):
        names = known["targets"]
    if not model and (taken := set(names) & set(table)):
        raise InputError(f'the table has a column "{taken.pop()}"; name that as the target')
    return from_columns(table | dict(zip(names, columns, strict=True))), names


def _columns_without_names(data: Data, known: Mapping[str, Any]) -> dict[str, NDArray[Any]] | None:
    """Make a table of texts, or of an array for a model that reads one."""
    listed = isinstance(data, list | tuple) and any(isinstance(each, str) for each in data)
    array = as_column(data) if listed else as_array(data)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return {(known.get("texts") or known.get("columns") or ["text"])[0]: array}
    if array.shape[1:] == (len(known.get("positions", ())),):
        return dict(zip(known["positions"], array.T, strict=True))
    if known.get("reads") in ("table", "texts"):
        raise InputError("the model reads columns by their names, so give it a table")
    return None
