"""What a row of commands.py is, and the means that the rows share."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import pandas as pd
from programs import Runner, as_options

Timer = Callable[[], float]  # Does the work once, and returns its milliseconds.


def timed(call: Callable[[], object], removing: Path | None = None) -> Timer:
    """The file or folder `removing` is removed before each call, outside its time."""

    def timer() -> float:
        if removing and removing.is_dir():
            shutil.rmtree(removing)
        elif removing:
            removing.unlink(missing_ok=True)
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    return timer


@dataclass(frozen=True, eq=False)
class Workspace:
    """A temporary folder for the inputs and the results, and the singa that works in it."""

    runner: Runner
    folder: Path

    @property
    def stdout(self) -> Path:
        """What the last command printed."""
        return self.folder / "stdout"

    @property
    def peer_stdout(self) -> Path:
        return self.folder / "peer-stdout"

    @property
    def cache(self) -> Path:
        """singa's XDG_CACHE_HOME."""
        return self.folder / "cache"

    def singa(self, *words: object) -> None:
        # With a pipe, singa would wait for this process to read it.
        to_file = ["sh", "-c", 'exec "$@" >"$0"', self.stdout, self.runner.bin / "singa"]
        self.runner.run([*to_file, *words], SINGA_DEVICE="cpu", XDG_CACHE_HOME=str(self.cache))

    def command(self, *words: object, removing: Path | None = None) -> Timer:
        return timed(lambda: self.singa(*words), removing)

    def train_and_export(self, job: Path, name: str, *settings: str) -> tuple[Path, Path]:
        """Returns the run folder and the ONNX file."""
        run, graph = self.folder / name, self.folder / f"{name}.onnx"
        self.singa("train", job, "-o", run, *as_options(settings))
        self.singa("export", run, "-o", graph)
        return run, graph

    def session(self, graph: Path) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.runner.threads
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def write_predictions(self, batches: list[np.ndarray]) -> None:
        """Writes a peer's values as CSV."""
        pd.DataFrame(np.concatenate(batches)).to_csv(self.peer_stdout, index=False)

    def verify_predictions(self, tolerance: float = 1e-4) -> None:
        """singa's CSV must end in the columns that write_predictions wrote."""
        theirs = pd.read_csv(self.peer_stdout)
        ours = pd.read_csv(self.stdout).iloc[:, -theirs.shape[1] :]
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)

    def printed_json(self) -> dict[str, Any]:
        return dict(json.loads(self.stdout.read_text()))


@dataclass(frozen=True)
class Sides:
    singa: Timer
    peer: Timer | None = None
    # Raises an AssertionError unless the last results of the two agree.
    verify: Callable[[], None] | None = None


@dataclass(frozen=True)
class Row:
    name: str
    sizes: tuple[int, int]
    unit: str
    prepare: Callable[[Workspace, int], Sides]  # Makes the inputs of that size.
    definition: str


@cache
def published(name: str) -> Path:
    """The folder of a model of the hub. Both sides read it, so neither waits for the network."""
    patterns = ["*.json", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
