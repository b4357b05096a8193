"""Using trained models."""

import contextlib
import math
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from ctypes import CFUNCTYPE, c_char_p, c_int32, c_size_t, cast
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from singa import _data
from singa._call import Call, warn
from singa._data import Data, PathLike
from singa._labels import with_labels
from singa._library import Handle, OnText, Values, check, encode_options, library, read_json
from singa._small import SmallPredictor

Chat: TypeAlias = str | Sequence[Mapping[str, str]]


class _Result(Handle):
    """A SingaValues, which an array can view without a copy, and then keeps alive."""

    __slots__ = ("__array_interface__", "struct")

    def __init__(self, function: Any, *arguments: object) -> None:
        Handle.__init__(self, library.SingaValuesFree, function, *arguments)
        self.struct = Values.from_address(self._as_parameter_.value or 0)

    def view(self) -> Any:
        """Return one array, or a list of them if the samples' results differ in length."""
        struct = self.struct
        shape = tuple(struct.shape[: struct.rank])
        if struct.size == 0:
            return np.empty(shape, np.float32)
        lengths = struct.lengths
        if lengths:
            shape = (sum(lengths[: shape[0]]), *shape[2:])
        self.__array_interface__ = {
            "shape": shape,
            "typestr": "<f4",
            "data": (struct.values, False),
        }
        array = np.asarray(self)
        return np.split(array, np.cumsum(lengths[: struct.shape[0] - 1])) if lengths else array


class Model:
    """A trained model, with its preprocessing. `singa.load` opens one, and threads may share it.

    Its methods take any of these, and prepare it as training did:

    - a path, or a list of paths;
    - a DataFrame, a dict of columns, a list of rows, or one row as a dict;
    - an array or a tensor, whose first axis counts the samples, or a dict of them;
    - a list of texts, or of pairs of texts;
    - an image, or a list of images, each the bytes of its file or an image of Pillow's.

    A string by itself is always a path, so put a single text in a list.
    """

    def __init__(self, model: PathLike | bytes, **options: object) -> None:
        """The same as `singa.load`."""
        self._source = model if not isinstance(model, bytes) else "bytes"  # A Run keeps its data.
        self._notices: deque[bytes] = deque()
        # No Python code runs in this callback, so it cannot swallow a KeyboardInterrupt.
        # Its `user` is 0, so the newest notice comes first.
        self._on_notice = CFUNCTYPE(None, c_size_t, c_char_p)(self._notices.insert)
        call = Call[Handle]()
        call.callbacks.on_notice = cast(self._on_notice, OnText)
        opening: tuple[Any, ...]
        if isinstance(model, bytes):
            opening = (library.SingaModelFromBytes, model, len(model), encode_options(options))
        else:
            opening = (library.SingaModelLoad, os.fsencode(model), encode_options(options))
        self._handle = call.run(lambda hooks: Handle(library.SingaModelFree, *opening, hooks))
        self._handle.kept = self._on_notice
        self.info: dict[str, Any] = read_json(library.SingaModelDescribe, self._handle)
        """What it reads and predicts: its "columns", "classes", "inputs", "outputs" and more."""
        self._reads: str = self.info["reads"]
        self._columns: list[str] = self.info["columns"] + self.info["texts"]
        values = sum(math.prod(each["shape"]) for each in self.info["inputs"])
        self._quick_samples = 32 if self._reads in ("texts", "images") else 2**22 // (values + 1)
        self._flat = [output["shape"] for output in self.info["outputs"]] in ([[1]], [[]])
        ports = self.info["outputs"] + (self.info["inputs"] if self._reads != "texts" else [])
        fixed = self._reads in ("table", "texts", "arrays", "images") and not any(
            port["varies"] for port in ports
        )
        self._small = SmallPredictor(self._handle, self._reads) if fixed else None
        self._warn()

    def __repr__(self) -> str:
        return f"<singa.Model of {os.fspath(self._source)}, which reads {self._reads}>"

    @property
    def classes(self) -> list[Any]:
        """The classes, or the labels of a multi-label model, in the order of their probabilities.

        They are integers or booleans if all their names are such.
        """
        names: list[str] = self.info["classes"] or self.info["names"]
        if set(names) == {"False", "True"}:
            return [name == "True" for name in names]
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in names)
        return [int(name) for name in names] if whole else list(names)

    def _warn(self, stacklevel: int = 3) -> None:
        with contextlib.suppress(IndexError):
            while True:
                warn(self._notices.pop(), stacklevel)

    def _compute(self, function: Any, data: Data) -> _Result:
        try:
            handle = _data.from_any(data, self._reads, self._columns)
            if self._is_quick(data):
                return _Result(function, self._handle, handle, None)
            return Call[_Result]().run(partial(_Result, function, self._handle, handle))
        finally:
            if self._notices:
                self._warn(4)

    def _is_quick(self, data: Data) -> bool:
        """Whether a call may go without the thread that lets Ctrl-C stop it, and its 0.1 ms."""
        if type(data) is dict:
            data = next(iter(data.values()), None)
            if isinstance(data, (str, int, float)):
                return True
        try:
            return len(data) <= self._quick_samples and not isinstance(data, str)
        except TypeError:
            return not isinstance(data, os.PathLike)

    def predict(self, data: Data) -> NDArray[np.float32]:
        """Return a result for each sample, in the order of the data.

        A classifier gives probabilities [samples, classes], and a regression its values in the
        units of the data: [samples] for one target, and [samples, targets] for several. Results
        that differ in length come as a list of arrays.
        """
        try:
            values = self._small.predict(data) if self._small else None
        finally:
            if self._notices:
                self._warn()
        if values is None:
            values = self._compute(library.SingaModelPredict, data).view()
        return values.reshape(-1) if self._flat else values

    def classify(self, data: Data) -> NDArray[Any]:
        """Return each sample's class. It heeds a threshold that training has chosen."""
        result = self._compute(library.SingaModelPredict, data)
        numbers = (c_int32 * result.struct.shape[0])()
        check(library.SingaModelChooseClasses(self._handle, result, numbers))
        return np.array(self.classes)[np.frombuffer(numbers, np.int32)]

    def predict_files(self, paths: PathLike | Sequence[PathLike]) -> dict[str, NDArray[np.float32]]:
        """Return the results for each file or image by its path, as for the images of a folder."""
        several = isinstance(paths, list | tuple)
        listed: Any = paths if several else [paths]
        result = self._compute(library.SingaModelPredict, [Path(path) for path in listed])
        rows: dict[str, list[NDArray[np.float32]]] = {}
        for source, row in zip(
            result.struct.sources[: result.struct.shape[0]], result.view(), strict=True
        ):
            rows.setdefault(os.fsdecode(source), []).append(row)
        images = self._reads == "images"
        return {path: own[0] if images else np.stack(own) for path, own in rows.items()}

    def embed(self, data: Data) -> NDArray[np.float32]:
        """Return the features that the model's head reads, as [samples, features]."""
        features: NDArray[np.float32] = self._compute(library.SingaModelEmbed, data).view()
        return features

    def segment(self, image: Data) -> NDArray[np.int16]:
        """Return the class of each pixel of one image, as [height, width]."""
        data = _data.from_any(image, self._reads)
        mask: NDArray[np.float32] = _Result(library.SingaModelSegment, self._handle, data).view()
        return mask.astype(np.int16)

    def forecast(self, history: Data) -> dict[str, list[Any]]:
        """Return what follows each series of a table, as columns that make a DataFrame."""
        data = _data.from_any(history, self._reads)
        try:
            return read_json(library.SingaModelForecast, self._handle, data)
        finally:
            self._warn()

    def test(self, data: Data = None, target: Data = None, **options: object) -> dict[str, Any]:
        """Return the metrics that `singa test --json` prints.

        Args:
            data: Labelled data. The default is the test data of the run, or its validation data.
            target: The labels, if the data does not have them.
            **options: `generate=True` adds the share of chats that are answered exactly, and
                `importance=True` how much the model depends on each column.
        """
        handle = None
        if target is not None:
            handle = with_labels(data, target, self.info)[0]
        elif data is not None:
            handle = _data.from_any(data, self._reads)
        arguments = (library.SingaModelTest, self._handle, handle, encode_options(options))
        try:
            return Call[dict[str, Any]]().run(lambda hooks: read_json(*arguments, hooks))
        finally:
            self._warn()

    def generate(
        self, prompt: str | None = None, *, chat: Chat | None = None, **options: object
    ) -> str:
        """Return what a language model writes after a prompt, or its answer in a chat.

        Args:
            prompt: A text to go on from.
            chat: Instead, the user's one turn, or a list of {"role": ..., "content": ...}.
            **options: `system`, `length`, `temperature`, `top_k`, `top_p`, `repetition_penalty`,
                `stop` and `seed`, as for `singa generate`.
        """
        return "".join(self.stream(prompt, chat=chat, **options))

    def stream(
        self, prompt: str | None = None, *, chat: Chat | None = None, **options: object
    ) -> Iterator[str]:
        """The same as `generate`, but yield the text as it comes. Closing the iterator stops it."""
        encoded = encode_options({"prompt": prompt, "chat": chat, **options})
        call = Call[dict[str, Any]]()
        call.callbacks.on_text = OnText(call.relay(bytes.decode))
        yield from call.stream(
            lambda hooks: read_json(library.SingaModelGenerate, self._handle, encoded, hooks)
        )
        if call.result["truncated"] and "length" not in options:
            tokens = call.result["tokens"]
            warn(f"the text did not end by itself, and was cut after {tokens} tokens".encode(), 2)
        self._warn()


def load(model: PathLike | bytes, **options: object) -> Model:
    """Open a model.

    Args:
        model: A Run, a run folder, a model file or its bytes, a folder with a config.json, or
            "hf:OWNER/NAME", which alone reaches the network.
        **options: Those of `singa predict`, such as `device="cuda:0"`, `threads=2` or
            `output="conv2"`, and `threads_per_batch` and `batch_size`.
    """
    return Model(model, **options)


def export(model: PathLike, path: PathLike, format: str | None = None, **options: object) -> None:
    """Write a model for another program, as `singa export` does.

    Args:
        model: A Run, a run folder or a model file.
        path: The file or folder to write.
        format: "onnx", "gguf", "hf" or "peft". The default is "gguf" for a name that ends so, and
            otherwise "onnx".
        **options: `dtype` and `plugin`.
    """
    arguments = os.fsencode(model), os.fsencode(path), encode_options({"format": format, **options})
    Call[None]().run(lambda hooks: check(library.SingaExport(*arguments, hooks)))
