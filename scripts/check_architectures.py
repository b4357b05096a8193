#!/usr/bin/env python3
"""Hold `singa import` to ONNX Runtime, on what both of PyTorch's exporters make of many models.

Usage: check_architectures.py [--singa PROGRAM] [--keep FOLDER] [TEXT...]. With TEXT, only the
checks whose name has it. It needs torch, torchvision, timm, transformers, onnxscript and
onnxruntime, and downloads one model from the hub.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import torch
from comparisons import NotExportedError, report
from onnx_architectures import ARCHITECTURES, Architecture, Inputs, tokens

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
EXPORTED_LENGTH = 7
OTHER_LENGTH = 12
ROWS = 3


def export(architecture: Architecture, dynamo: bool, free: bool, path: Path) -> None:
    torch.manual_seed(1)
    net = architecture.make()
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        net.train()(*architecture.inputs(8, EXPORTED_LENGTH).values())  # For batch norm.
    inputs = architecture.inputs(2 if free else 1, EXPORTED_LENGTH)
    axes = {0: "batch", 1: "length"} if architecture.free_length else {0: "batch"}
    options: dict[str, Any] = {"input_names": list(inputs), "dynamo": dynamo, "verbose": False}
    if free and dynamo:
        options["dynamic_shapes"] = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _ in inputs]
    elif free:
        options["dynamic_axes"] = dict.fromkeys(inputs, axes)
    if not dynamo:
        options["opset_version"] = 17 if free else 14
    try:
        torch.onnx.export(net.eval(), tuple(inputs.values()), path, **options)
    except Exception as error:  # The exporters have many kinds.
        raise NotExportedError(str(error).splitlines()[0]) from error


def run_in_onnx_runtime(path: Path, inputs: Inputs) -> Any:  # noqa: ANN401
    """Each row by itself, as the graph may take only one."""
    try:
        session = onnxruntime.InferenceSession(path)
        rows = [{name: x[[row]].numpy() for name, x in inputs.items()} for row in range(ROWS)]
        return np.array([session.run(None, row)[0].ravel() for row in rows])
    except Exception as error:
        raise NotExportedError(str(error).splitlines()[0]) from error


def compare(singa: Path, path: Path, inputs: Inputs, folder: Path) -> float:
    """Returns the largest difference, relative to the largest value."""
    wanted = run_in_onnx_runtime(path, inputs)
    np.savez(folder / "x.npz", **{name: x.numpy() for name, x in inputs.items()})
    for words in (
        ["import", str(path), "-o", "net.safetensors"],
        ["predict", "net.safetensors", "x.npz", "--json"],
    ):
        done = subprocess.run([singa, *words], cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise ValueError(done.stderr.strip())
    found = np.array([np.ravel(row["values"]) for row in json.loads(done.stdout)["predictions"]])
    gap = float(np.abs(found - wanted).max() / np.abs(wanted).max())
    if not gap <= TOLERANCE or np.abs(wanted[0] - wanted[1]).max() <= np.abs(found - wanted).max():
        raise ValueError(f"the outputs differ by {gap:.1e}, or those of two samples by no more")
    return gap


def checks(singa: Path, folder: Path) -> Iterator[tuple[str, Callable[[], float]]]:
    def exported(architecture: Architecture, dynamo: bool, free: bool, path: Path) -> float:
        if not path.exists():
            export(architecture, dynamo, free, path)
        torch.manual_seed(2)
        inputs = architecture.inputs(ROWS, OTHER_LENGTH if free else EXPORTED_LENGTH)
        return compare(singa, path, inputs, folder)

    def published() -> float:
        path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        inputs = tokens(ROWS, OTHER_LENGTH)
        inputs["token_type_ids"] = inputs["input_ids"] % 2
        return compare(singa, Path(path), inputs, folder)

    yield "published_minilm", published
    for name, architecture in ARCHITECTURES.items():
        for exporter in ("torchscript", "dynamo"):
            for sizes in ("fixed", "free"):
                path = folder / f"{name}_{exporter}_{sizes}.onnx"
                dynamo, free = exporter == "dynamo", sizes == "free"
                yield path.stem, partial(exported, architecture, dynamo, free, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build/bin/singa")
    parser.add_argument("--keep", type=Path, help="A folder that keeps the exports for next time")
    parser.add_argument("only", nargs="*", default=[""], metavar="TEXT")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        return report(
            checks(arguments.singa.resolve(), arguments.keep or Path(folder)), arguments.only
        )


if __name__ == "__main__":
    sys.exit(main())
