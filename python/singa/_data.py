"""Hands paths, tables, arrays, texts and images to libsinga, copying only what it cannot read."""

import ctypes
import datetime
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from ctypes import c_char_p, c_int64
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from singa._errors import InputError
from singa._library import Bytes, Column, Handle, Tensor, library

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Any
"""A path, a DataFrame, an array, a dict of columns, or a list of rows, texts or images."""

# By their numbers in SingaType.
_NUMBERS = ("f4", "f8", "f2", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?")
TYPES = {np.dtype(code): number for number, code in enumerate(_NUMBERS)}
PACKED_TEXT = 13
_CPU = 1  # In DLPack.


def _handle(create: Any, *arguments: object, kept: object = None) -> Handle:
    handle = Handle(library.SingaDataFree, create, *arguments)
    handle.kept = arguments, kept
    return handle


def as_array(data: object) -> NDArray[Any]:
    """View a tensor of any library as an array. One on a GPU, or of bfloat16, is copied."""
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, np.ma.getdata(data))
    if isinstance(data, np.ndarray):
        return data
    tensor: Any = data
    if hasattr(tensor, "detach"):  # PyTorch's.
        tensor = tensor.detach().cpu()
        return np.from_dlpack(tensor.float() if "bfloat" in str(tensor.dtype) else tensor)
    # A column of pandas or Arrow may offer DLPack, which has neither texts nor missing values.
    if not hasattr(tensor, "__dlpack__") or hasattr(tensor, "to_numpy"):
        return np.asarray(tensor)
    on_cpu = tensor.__dlpack_device__()[0] == _CPU
    return np.from_dlpack(tensor) if on_cpu else np.from_dlpack(tensor, device="cpu")


def _plain(value: object) -> object:
    """What JSON has for a value that it lacks."""
    if isinstance(value, np.floating):
        return float(str(value))  # With no more digits than it has.
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if hasattr(value, "tolist") and not isinstance(value, np.datetime64):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = str(value)
    return None if text in ("<NA>", "NaT") else text


_to_json = json.JSONEncoder(default=_plain, check_circular=False, separators=(",", ":")).encode


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and value != value):
        return ""
    plain = value if isinstance(value, list | tuple | dict) else _plain(value)
    if isinstance(plain, list | tuple | dict):
        return _to_json(plain)
    return "" if plain is None else str(plain)


def _pack(values: Sequence[Any]) -> bytes:
    try:
        text = "\0".join(values)
    except TypeError:
        text = "\0".join(map(_cell, values))
    if text.count("\0") >= len(values):  # A cell has a zero of its own.
        text = "\0".join(_cell(value).replace("\0", "") for value in values)
    return text.encode(errors="surrogateescape")


def _stored(array: NDArray[Any]) -> tuple[int, int, object]:
    """Return the SingaType and the address of the values, and what owns that memory."""
    kind = array.dtype.kind
    if kind == "M":
        texts = np.datetime_as_string(array.astype("M8[s]"))
        array = np.where(np.isnat(array), "", texts)
    elif kind == "m":
        array = array / np.timedelta64(1, "s")
    elif kind in "fiu" and array.dtype not in TYPES:
        array = array.astype(np.float64 if kind == "f" else array.dtype.newbyteorder("="))
    elif kind in "cV":
        raise InputError(f"singa cannot read an array of {array.dtype}")
    if array.dtype not in TYPES:
        packed = c_char_p(_pack(array.tolist()))
        return PACKED_TEXT, ctypes.cast(packed, ctypes.c_void_p).value or 0, packed
    if not array.flags.forc:
        array = np.ascontiguousarray(array)
    return TYPES[array.dtype], array.ctypes.data, array


def is_frame(data: object) -> bool:
    """Whether it is a table of pandas, Polars, Arrow or the like."""
    return hasattr(data, "columns") or hasattr(data, "column_names")


def _objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def as_column(values: Any) -> NDArray[Any]:
    """NumPy would lose time zones, and round large integers that have missing values among them."""
    if hasattr(values, "iloc") and values.ndim == 1:
        array = np.asarray(values.array)
        rounded = array.dtype.kind == "f" and values.dtype.kind != "f"
        return np.asarray(values.astype(object)) if rounded else array
    if isinstance(values, (list, tuple, range)):
        kinds = set(map(type, values))
        return np.array(values) if kinds in ({int}, {float}) else _objects(values)
    if hasattr(values, "null_count"):  # Of Polars or Arrow.
        of_arrow = hasattr(values, "to_pylist")
        kind = str(values.type if of_arrow else values.dtype).lower()
        nulls = values.null_count if of_arrow else values.null_count()
        if not (
            kind.startswith(("float", "double")) or (kind.startswith(("int", "uint")) and not nulls)
        ):
            return _objects(values.to_pylist() if of_arrow else values.to_list())
    array = as_array(values)
    return _objects(list(array)) if array.ndim > 1 else array


def require_one_index(parts: Iterable[Any]) -> None:
    """singa joins by position, where pandas would join by the index."""
    indexes = [each.index for each in parts if hasattr(each, "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError("the parts of the data have different indexes; put them in one order")


def columns_of(table: Any) -> dict[str, NDArray[Any]]:
    """Take a DataFrame or a dict apart. An index with a name, or of dates, is a column too."""
    if isinstance(table, Mapping):
        require_one_index(table.values())
        names = list(table)
    else:
        table = _with_index(table) if hasattr(table, "iloc") else table
        names = list(table.column_names if hasattr(table, "column_names") else table.columns)
    if len(set(map(str, names))) < len(names):
        twice = next(name for name in names if list(map(str, names)).count(str(name)) > 1)
        raise InputError(f'the table: two columns are named "{twice}"')
    pairs = table.items() if hasattr(table, "items") else ((name, table[name]) for name in names)
    return {str(name): as_column(values) for name, values in pairs}


def _with_index(frame: Any) -> Any:
    if frame.index.dtype.kind == "M" and frame.index.name is None:
        return frame.reset_index()
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def from_columns(columns: Mapping[str, NDArray[Any]]) -> Handle:
    rows = 0
    structs = (Column * len(columns))()
    owners = []
    for number, (name, values) in enumerate(columns.items()):
        if values.ndim != 1 or (number > 0 and len(values) != rows):
            raise InputError(
                f'the table: its column "{name}" has {values.size} values, and needs one for each '
                f"of {rows} rows"
            )
        rows = len(values)
        kind, address, owner = _stored(values)
        structs[number] = Column(name.encode(), kind, address)
        owners.append(owner)
    return _handle(library.SingaDataFromColumns, structs, len(columns), rows, kept=owners)


def from_arrays(arrays: Mapping[str, object]) -> Handle:
    structs = (Tensor * len(arrays))()
    owners = []
    for number, (name, values) in enumerate(arrays.items()):
        array = as_array(values)
        if array.dtype.kind == "O" and array.ndim > 1:
            try:
                array = array.astype(np.float64)
            except (TypeError, ValueError) as error:
                raise InputError(f"an array holds only numbers, so give a table: {error}") from None
        kind, address, owner = _stored(array)
        by_columns = isinstance(owner, np.ndarray) and not owner.flags.c_contiguous
        shape = (c_int64 * array.ndim)(*array.shape)
        structs[number] = Tensor(name.encode(), kind, address, array.ndim, shape, by_columns)
        owners.append(owner)
    return _handle(library.SingaDataFromTensors, structs, len(arrays), kept=owners)


def from_rows(rows: Iterable[Mapping[str, object]]) -> Handle:
    text = "\n".join(map(_to_json, rows)).encode()
    return _handle(library.SingaDataFromJson, text, len(text))


def from_files(paths: Sequence[PathLike]) -> Handle:
    names = [os.fsencode(path) for path in paths]
    if any(b"\0" in name for name in names):
        raise InputError("a path has a zero byte")
    return _handle(library.SingaDataFromFiles, (c_char_p * len(names))(*names), len(names))


def from_texts(texts: Sequence[Any]) -> Handle:
    """Each is a text, or a pair of texts."""
    count = len(texts)
    pairs = count > 0 and isinstance(texts[0], tuple | list)
    if pairs and any(isinstance(pair, str) or len(pair) != 2 for pair in texts):
        raise InputError("give a list of texts, or a list of pairs of texts")
    parts = zip(*texts, strict=True) if pairs else [texts]
    firsts, *seconds = ((c_char_p * count)(*_pack(part).split(b"\0")[:count]) for part in parts)
    return _handle(library.SingaDataFromTexts, firsts, seconds[0] if pairs else None, count)


def is_image(data: object) -> bool:
    """Whether it is an open image file, its content, or an image of Pillow's."""
    return isinstance(data, bytes | io.BufferedIOBase) or hasattr(data, "getbands")


def _encoded(image: Any) -> bytes:
    if isinstance(image, bytes):
        return image
    if isinstance(image, io.BufferedIOBase):
        return image.read()
    if not is_image(image):
        raise InputError(f"a list of images has a {type(image).__name__}")
    from PIL import ImageOps  # Whoever has such an image has Pillow.

    upright = ImageOps.exif_transpose(image)
    lossless = upright if upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16") else None
    content = io.BytesIO()
    (lossless or upright.convert("RGB")).save(content, "PNG", compress_level=0)
    return content.getvalue()


def from_images(images: Sequence[object]) -> Handle:
    files = [_encoded(image) for image in images]
    structs = (Bytes * len(files))(*(Bytes(file, len(file)) for file in files))
    return _handle(library.SingaDataFromImages, structs, len(files), kept=files)


def _is_column(value: object) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def _may_be_path(text: str) -> bool:
    return bool(re.search(r"\.\w{2,6}$", text)) or os.path.exists(text)  # noqa: PTH110


def _is_row(data: Data, columns: Sequence[str]) -> bool:
    """Whether it is a Series of pandas that holds one row, and not one column."""
    is_series = hasattr(data, "iloc") and data.ndim == 1
    return is_series and any(name in data.index for name in columns)


def _from_mapping(data: Mapping[str, Any], reads: str) -> Handle:
    if reads in ("arrays", "fields") and all(getattr(each, "ndim", 0) for each in data.values()):
        return from_arrays(data)
    if reads == "fields" or not all(map(_is_column, data.values())):
        return from_rows([data])
    return from_columns(columns_of(data))


def _from_list(items: Sequence[Any], reads: str) -> Handle:
    if not items:
        return from_files([])
    first = items[0]
    if isinstance(first, Mapping):
        return from_rows(items)
    if is_image(first):
        return from_images(items)
    has_texts = isinstance(first, str) or (isinstance(first, tuple | list) and reads == "texts")
    if reads in ("texts", "table") and (has_texts or any(isinstance(x, str) for x in items)):
        return from_texts(items)
    if isinstance(first, str | os.PathLike):
        return from_files(items)
    return from_arrays({"": items})


def from_any(data: Data, reads: str = "", columns: Sequence[str] = ()) -> Handle:
    """What the model reads, and its columns, decide about data that could be two things."""
    if isinstance(data, np.ndarray) and data.dtype in TYPES:
        return from_arrays({"": data})
    if isinstance(data, Mapping):
        return _from_mapping(data, reads)
    if isinstance(data, str | os.PathLike):
        if reads in ("table", "texts") and isinstance(data, str) and not _may_be_path(data):
            raise InputError(
                f'there is no file "{data[:60]}"; to predict for it, put a text in a list'
            )
        return from_files([data])
    if _is_row(data, columns):
        return from_rows([data.to_dict()])
    if is_frame(data):
        return from_arrays({"": data}) if reads == "arrays" else from_columns(columns_of(data))
    if is_image(data):
        return from_images([data])
    if isinstance(data, list | tuple):
        return _from_list(data, reads)
    if hasattr(data, "toarray"):  # A sparse matrix of SciPy's.
        return from_arrays({"": data.toarray()})
    if not hasattr(data, "__array__") and not hasattr(data, "__dlpack__"):
        if isinstance(data, Iterable):
            return _from_list(list(data), reads)
        raise TypeError(f"data is a path, a table, an array or a list, not {type(data).__name__}")
    array = as_array(data)
    if array.ndim == 1 and array.dtype.kind in "OUT":
        return _from_list(array.tolist(), reads)
    return from_arrays({"": array})
