"""Predicts for one row, one text or a small array, where describing the data costs too much.

A SingaData only points to its values. So one is kept for each layout, and the values are copied in.
"""

import ctypes
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from singa import _data
from singa._library import Column, Handle, Values, check, library

_MOST_BYTES = 1 << 14
_MOST_LAYOUTS = 32
_TEXT_BYTES = 256  # With the zero that ends it.
# The code of each kind of cell. `struct` and NumPy read those of numbers alike.
_CELLS: dict[type, str] = {
    float: "d",
    np.float64: "d",
    np.float32: "f",
    int: "q",
    np.int64: "q",
    bool: "?",
    np.bool_: "?",
    str: f"{_TEXT_BYTES}s",
}


class _Slot:
    """The data of one layout. One thread uses it at a time."""

    def __init__(self, data: Handle) -> None:
        self._data = data._as_parameter_
        self._kept = data
        self._result = ctypes.c_void_p()
        self._place = ctypes.byref(self._result)
        self._shape: tuple[int, ...] = ()
        self._floats: Any = None

    def fill(self, data: Any) -> bool:
        """Copy the values in, if they fit."""
        raise NotImplementedError

    def predict(self, model: ctypes.c_void_p) -> NDArray[np.float32]:
        check(library.SingaModelPredict(model, self._data, None, self._place))
        try:
            values = Values.from_address(self._result.value or 0)
            if not self._shape:
                self._floats = ctypes.c_float * values.size
                self._shape = tuple(values.shape[: values.rank])
            floats = bytearray(self._floats.from_address(values.values))
            return np.ndarray(self._shape, np.float32, floats)
        finally:
            library.SingaValuesFree(self._result)


class _ArraySlot(_Slot):
    def __init__(self, array: NDArray[Any]) -> None:
        self._array = np.empty(array.shape, array.dtype)
        super().__init__(_data.from_arrays({"": self._array}))

    def fill(self, data: NDArray[Any]) -> bool:
        self._array[...] = data
        return True


class _RowSlot(_Slot):
    def __init__(self, row: dict[str, Any]) -> None:
        codes = [_CELLS[type(value)] for value in row.values()]
        self._texts = [place for place, value in enumerate(row.values()) if type(value) is str]
        self._layout = struct.Struct("=" + "".join(codes))
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        address = ctypes.addressof(self._buffer)
        columns = (Column * len(row))()
        for place, (name, code) in enumerate(zip(row, codes, strict=True)):
            kind = _data.PACKED_TEXT if place in self._texts else _data.TYPES[np.dtype(code)]
            columns[place] = Column(name.encode(), kind, address)
            address += struct.calcsize("=" + code)
        super().__init__(
            Handle(library.SingaDataFree, library.SingaDataFromColumns, columns, len(row), 1)
        )

    def fill(self, data: dict[str, Any]) -> bool:
        cells = list(data.values())
        try:
            for place in self._texts:
                cells[place] = text = cells[place].encode()
                if len(text) >= _TEXT_BYTES or 0 in text:
                    return False
            self._layout.pack_into(self._buffer, 0, *cells)
        except (UnicodeEncodeError, struct.error):
            return False
        return True


class _TextSlot(_Slot):
    def __init__(self) -> None:
        self._texts = (ctypes.c_char_p * 1)(b"")
        super().__init__(
            Handle(library.SingaDataFree, library.SingaDataFromTexts, self._texts, None, 1)
        )

    def fill(self, data: list[str]) -> bool:
        try:
            self._texts[0] = text = data[0].encode()
        except UnicodeEncodeError:
            return False
        return 0 not in text


def _only_row(frame: Any) -> dict[str, Any] | None:
    """Return the only row of a pandas DataFrame, unless a cell would change its type."""
    if len(frame) != 1 or frame.index.names != [None] or frame.index.dtype.kind == "M":
        return None
    cells = frame.iloc[0]
    if cells.dtype != object and set(frame.dtypes) != {np.dtype(np.float64)}:
        return None
    row = dict(zip(frame.columns.tolist(), cells.tolist(), strict=True))
    return row if len(row) == len(cells) else None


class SmallPredictor:
    """For a model whose results have one shape. `reads` is as in Model.info."""

    def __init__(self, model: Handle, reads: str) -> None:
        self._model = model._as_parameter_
        self._reads = reads
        self._idle: dict[Hashable, _Slot] = {}

    def predict(self, data: Any) -> NDArray[np.float32] | None:
        """Return None for any other data."""
        kind = type(data)
        key: Hashable
        if kind is np.ndarray:
            if not 0 < data.nbytes <= _MOST_BYTES or data.dtype.kind not in "fiu" or not data.ndim:
                return None
            key = data.shape, data.dtype
        elif kind is list and self._reads == "texts":
            if len(data) != 1 or type(data[0]) is not str:
                return None
            key = str
        elif self._reads != "table":
            return None
        elif kind is dict:
            key = (*data, *map(type, data.values()))
        else:
            row = _only_row(data) if hasattr(kind, "iloc") and data.ndim == 2 else None
            return self.predict(row) if row else None
        slot = self._idle.pop(key, None) or self._make_slot(data)
        if slot is None:
            return None
        values = slot.predict(self._model) if slot.fill(data) else None
        self._idle[key] = slot
        return values

    def _make_slot(self, data: Any) -> _Slot | None:
        if len(self._idle) >= _MOST_LAYOUTS:
            self._idle.clear()
        if type(data) is np.ndarray:
            return _ArraySlot(data) if data.dtype in _data.TYPES else None
        if type(data) is list:
            return _TextSlot()
        plain = all(type(name) is str and type(value) in _CELLS for name, value in data.items())
        return _RowSlot(data) if data and plain else None
