"""Making jobs, and training them."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from singa import _data, _progress
from singa._call import Call
from singa._data import Data, PathLike
from singa._labels import as_rows, names_columns, require_cells, with_labels
from singa._library import FOLDER, Handle, OnStep, OnText, check, encode_options, library, read_json


class Job:
    """A job, as a job file describes it. `singa.init` writes one for your data."""

    def __init__(self, path: PathLike) -> None:
        """Read a job file."""
        self._handle = Handle(library.SingaJobFree, library.SingaJobFromFile, os.fsencode(path))
        self._data: list[Handle] = []

    @classmethod
    def _of(cls, handle: Handle, *data: Handle) -> "Job":
        job = cls.__new__(cls)
        job._handle, job._data = handle, list(data)
        return job

    @classmethod
    def from_text(cls, text: str) -> "Job":
        """Make a job of what a job file would hold."""
        return cls._of(Handle(library.SingaJobFree, library.SingaJobFromText, text.encode()))

    @property
    def text(self) -> str:
        """The job file, as it was before any `set_data`."""
        return os.fsdecode(library.SingaJobText(self._handle))

    @property
    def findings(self) -> list[str]:
        """What `singa.init` has inferred from the data."""
        return os.fsdecode(library.SingaJobFindings(self._handle)).splitlines()

    def set_data(self, data: Data, target: Data = None, *, layer: str = "data") -> None:
        """Have an input layer, such as "data" or "data@test", read this data.

        `target` is an array of labels for an array of samples. A table has its own.
        """
        handle = _data.from_any(data) if target is None else with_labels(data, target)[0]
        check(library.SingaJobSetData(self._handle, layer.encode(), handle))
        self._data.append(handle)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return "<singa.Job; print it to see its file>"


@dataclass(frozen=True)
class Run:
    """The result of `singa.train`. It is also the path of its run folder, as for `singa.load`."""

    folder: Path
    finished: bool
    """False if a callback has stopped the run, which `resume=True` then continues."""
    model: Path | None
    """The refit if the job has one, else the best model if it validates, else the last."""
    val: dict[str, Any] | None
    """That model's scores on the validation data."""
    test: dict[str, Any] | None
    """Its scores on the test data, if the job has any."""
    result: dict[str, Any] = field(repr=False)
    """All that `singa train --json` prints. With `folds`, "metrics" has each mean and spread."""
    job: Job = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.folder)


def _categories_in(data: Data) -> list[str]:
    """The columns that a DataFrame of pandas or a table of Arrow declares to be categories."""
    if hasattr(data, "column_names") and hasattr(data, "schema"):
        return [each.name for each in data.schema if str(each.type).startswith("dictionary")]
    types = data.dtypes.items() if hasattr(data, "iloc") and _data.is_frame(data) else ()
    return [str(name) for name, dtype in types if str(dtype) == "category"]


def init(
    data: Data,
    target: str | Sequence[str] | Data = None,
    *,
    from_: PathLike | None = None,
    task: str | None = None,
    progress: bool = True,
    **options: object,
) -> Job:
    """Read the data, and make a job that suits it, as `singa init` does.

    Args:
        data: A path, a DataFrame, an array or tensor, a dict of columns, or a list of rows, chats
            or texts. The job reads numbers where they are, and refuses them if they change.
        target: The column or columns to predict, or the labels themselves.
        from_: A model to fine-tune, such as "hf:sentence-transformers/all-MiniLM-L6-v2".
        task: "classes", "multi-label", "regression", "forecast", "masks", "text" or "chat". By
            default it is inferred, or an InputError asks for it.
        progress: Whether to print on sys.stderr what was inferred.
        **options: The other options of `singa init`, such as `ignore=["id"]` or `horizon=7`.
    """
    if names_columns(target, data):
        require_cells(data, [target, options.get("ignore")])
        handle = _data.from_any(as_rows(data))
    else:
        require_cells(data, [options.get("ignore")])
        handle, target = with_labels(data, target)
    named = {"target": target, "from": from_, "task": task, **options}
    if categories := _categories_in(data):
        given = json.loads(encode_options(named))
        roles = {str(name) for key in _ROLES for name in _as_list(given.get(key))}
        named["categorical"] = [
            *_as_list(given.get("categorical")),
            *(name for name in categories if name not in roles),
        ]
    encoded = encode_options(named)
    made = Call[Handle]().run(
        lambda callbacks: Handle(
            library.SingaJobFree, library.SingaJobInit, handle, encoded, callbacks
        )
    )
    job = Job._of(made, handle)
    for finding in job.findings if progress else ():
        _progress.show(os.fsencode(f"- {finding}"))
    return job


# The options that give columns another role than that of a feature.
_ROLES = ("target", "ignore", "text", "group", "time", "series", "categorical")


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def train(
    job: Job | PathLike,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    set: Mapping[str, object] | None = None,
    progress: bool = True,
    on_step: Callable[[int, int, float], object] | None = None,
    on_report: Callable[[dict[str, Any]], object] | None = None,
    **options: object,
) -> Run:
    """Train a job, and write its run folder, as `singa train` does.

    Ctrl-C saves a checkpoint and then raises KeyboardInterrupt. A callback's exception does too.

    Args:
        job: A Job, or the path of a job file.
        out: The run folder. The default is runs/NAME, by the job's name.
        resume: Continue the folder's run, or start it if there is none.
        overwrite: Replace the folder's run, once the new one has finished.
        set: Changes to the job, as in `{"train_epochs": 5, "updater.momentum": 0.9}`.
        progress: Whether to show the progress on sys.stderr.
        on_step: Gets the step, the number of steps and the loss. Return True to stop the run.
        on_report: Gets the metrics of each report and validation. Return True to stop the run.
        **options: `device`, `threads`, `workers`, `weights`, `folds` and `overcommit`.
    """
    own = job if isinstance(job, Job) else Job(job)
    call = Call[dict[str, Any]]()

    def stop_if(result: object) -> None:
        if result is True or result is np.True_:
            call.stop()

    if on_step is not None:
        relayed = call.relay(lambda *progress: stop_if(on_step(*progress)), wait=True)
        call.callbacks.on_step = OnStep(relayed)
    if on_report is not None:
        relayed = call.relay(lambda line: stop_if(on_report(json.loads(line))), wait=True)
        call.callbacks.on_report = OnText(relayed)
    encoded = encode_options(
        {"program": FOLDER / "bin" / "singa", "join_launcher": True}
        | {"out": out, "resume": resume, "overwrite": overwrite, "set": set, "progress": progress}
        | options
    )
    result = call.run(lambda hooks: read_json(library.SingaTrain, own._handle, encoded, hooks))
    model = Path(result["model"]).absolute() if result.get("model") else None
    folder = Path(result["folder"] or out or "").absolute()
    return Run(
        folder, result["finished"], model, result.get("val"), result.get("test"), result, own
    )
