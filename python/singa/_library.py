"""The declarations of singa/c_api.h, for ctypes, which releases the GIL during each call."""

import ctypes
import json
import os
from collections.abc import Callable, Mapping
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from singa._errors import Error, InputError, OutOfMemoryError

FOLDER = Path(__file__).parent

OnText = CFUNCTYPE(None, c_void_p, c_char_p)
OnStep = CFUNCTYPE(None, c_void_p, c_int64, c_int64, c_double)
CountColumns = CFUNCTYPE(c_int32, c_void_p)


class Column(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_int32), ("values", c_void_p))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("values", c_void_p),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("column_major", c_int32),
    )


class Bytes(ctypes.Structure):
    _fields_ = (("bytes", c_char_p), ("size", c_size_t))


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("user", c_void_p),
        ("stop", c_void_p),
        ("on_notice", OnText),
        ("on_step", OnStep),
        ("on_report", OnText),
        ("on_text", OnText),
    )


class Display(ctypes.Structure):
    _fields_ = (
        ("user", c_void_p),
        ("print", OnText),
        ("draw_bar", OnText),
        ("columns", CountColumns),
    )


class Values(ctypes.Structure):
    _fields_ = (
        ("values", c_void_p),
        ("size", c_int64),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("lengths", POINTER(c_int64)),
        ("sources", POINTER(c_char_p)),
    )


def _open() -> ctypes.CDLL:
    found = list(FOLDER.glob("lib/libsinga.so.*"))
    if not found:
        raise ImportError(f"{FOLDER} has no library; install the package with pip to build it")
    opened = ctypes.CDLL(str(found[0]))
    pointer, text = c_void_p, c_char_p
    with_status: dict[str, tuple[Any, ...]] = {
        "SingaDataFromFiles": (pointer, c_size_t, pointer),
        "SingaDataFromColumns": (pointer, c_size_t, c_int64, pointer),
        "SingaDataFromJson": (text, c_size_t, pointer),
        "SingaDataFromTensors": (pointer, c_size_t, pointer),
        "SingaDataFromTexts": (pointer, pointer, c_size_t, pointer),
        "SingaDataFromImages": (pointer, c_size_t, pointer),
        "SingaStopFlagCreate": (pointer,),
        "SingaSetDisplay": (pointer,),
        "SingaJobInit": (pointer, text, pointer, pointer),
        "SingaJobFromFile": (text, pointer),
        "SingaJobFromText": (text, pointer),
        "SingaJobSetData": (pointer, text, pointer),
        "SingaTrain": (pointer, text, pointer, pointer),
        "SingaModelLoad": (text, text, pointer, pointer),
        "SingaModelFromBytes": (text, c_size_t, text, pointer, pointer),
        "SingaModelDescribe": (pointer, pointer),
        "SingaModelPredict": (pointer, pointer, pointer, pointer),
        "SingaModelEmbed": (pointer, pointer, pointer, pointer),
        "SingaModelSegment": (pointer, pointer, pointer),
        "SingaModelChooseClasses": (pointer, pointer, pointer),
        "SingaModelForecast": (pointer, pointer, pointer),
        "SingaModelTest": (pointer, pointer, text, pointer, pointer),
        "SingaModelGenerate": (pointer, text, pointer, pointer),
        "SingaExport": (text, text, text, pointer),
    }
    for name, arguments in with_status.items():
        getattr(opened, name).argtypes = arguments
    freed = ("Text", "Data", "StopFlag", "Job", "Model", "Values")
    for name in ("SingaStopFlagSet", *(f"Singa{kind}Free" for kind in freed)):
        getattr(opened, name).argtypes = (pointer,)
        getattr(opened, name).restype = None
    for name in ("SingaVersion", "SingaLastError", "SingaJobText", "SingaJobFindings"):
        getattr(opened, name).argtypes = (pointer,) if "Job" in name else ()
        getattr(opened, name).restype = text
    return opened


library = _open()


def check(status: int) -> None:
    """Raise this thread's last error, unless the status is SINGA_OK."""
    if status:
        kind = {2: InputError, 3: OutOfMemoryError}.get(status, Error)
        raise kind(library.SingaLastError().decode())


class Handle:
    """Owns what a function returns through its last argument. `kept` is for what that points to."""

    __slots__ = ("_as_parameter_", "_free", "kept")

    def __init__(
        self, free: Callable[[c_void_p], None], create: Callable[..., int], *arguments: object
    ) -> None:
        self._as_parameter_ = pointer = c_void_p()
        self._free = free
        self.kept: object = None
        check(create(*arguments, ctypes.byref(pointer)))

    def __del__(self) -> None:
        self._free(self._as_parameter_)

    def __reduce__(self) -> str:
        raise TypeError("this lives in libsinga, and cannot be pickled; pass the path of its file")


def read_json(function: Callable[..., int], *arguments: object) -> dict[str, Any]:
    """Call a function whose last argument gets a JSON object."""
    text = Handle(library.SingaTextFree, function, *arguments)
    result: dict[str, Any] = json.loads(ctypes.string_at(text._as_parameter_))
    return result


def _plain_option(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.generic) or hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")


def encode_options(options: Mapping[str, object]) -> bytes:
    """Write keyword arguments as the C API's options. `from_` is "from"."""
    named = {key.removesuffix("_"): value for key, value in options.items()}
    return json.dumps(named, default=_plain_option).encode()
