#!/usr/bin/env python3
"""Hold `singa export` to ONNX Runtime, and `singa import` to PyTorch.

Usage: check_onnx.py [--singa PROGRAM] [TEXT...]. With TEXT, only the checks whose name has it.
It needs torch, onnx, onnxscript, onnxruntime and safetensors, and Debian's dataset-fashion-mnist.
"""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import safetensors
import safetensors.numpy
import torch
from comparisons import report
from onnx_cases import LAYER_JOBS, PAIRED_JOBS, TORCH_NETS

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-4
BATCH_SIZES = (1, 5)
TOO_LARGE = {"gpt2", "gpt2_small", "smollm2", "smollm2_lora"}
IN_SMALL_BATCHES = {"alexnet", "resnet50"}
NEEDS_PLUGIN = {"custom_layer"}
RANDOM_OPS = ("UniformLike", "NormalLike")

Array = Any
random = np.random.default_rng(1)


class CheckError(Exception):
    pass


def require(condition: bool, message: str) -> None:
    if not condition:
        raise CheckError(message)


def write_idx(path: Path, values: Array) -> None:
    header = struct.pack(f">HBB{values.ndim}I", 0, 0x0D, values.ndim, *values.shape)
    path.write_bytes(header + values.astype(">f4").tobytes())


def difference(found: Array, wanted: Array) -> float:
    """The largest one, relative to the largest value, so that small probabilities count too."""
    require(found.size == wanted.size, f"the shapes are {found.shape} and {wanted.shape}")
    require(float(np.ptp(wanted)) > 0, "all outputs are equal, which shows nothing")
    gap = float(np.abs(found.reshape(wanted.shape) - wanted).max() / np.abs(wanted).max())
    require(gap <= TOLERANCE, f"the outputs differ by {gap:.1e}")
    return gap


def read_model(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    with safetensors.safe_open(path, "numpy") as file:
        return safetensors.numpy.load_file(path), file.metadata()


class Checks:
    """Each check returns its largest difference."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.options: list[str | Path] = []  # For every command.
        (folder / "input.txt").write_text((ROOT / "LICENSE").read_text())
        (folder / "four.txt").write_text("0.5,1,2,3\n")

    def singa(self, *words: str | Path) -> str:
        done = subprocess.run(
            [self.program, *words, *self.options],
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        require(done.returncode == 0, f"singa {words[0]}: {done.stderr.strip()}")
        return done.stdout

    def train(self, name: str, job: Path, steps: int = 3, *words: str | Path) -> Path:
        run = self.folder / "runs" / name
        limits = [f"train_steps={steps}", "train_epochs=", "warmup_steps=", "test_steps=0"]
        sets = [f"--set={each}" for each in [*limits, "validate_steps=0"]]
        self.singa("train", job, "--out", run, "--overwrite", "--threads=1", *sets, *words)
        return run / "model.safetensors"

    def train_text(self, name: str, job: str, steps: int = 3, *words: str | Path) -> Path:
        (self.folder / "job.conf").write_text(job)
        return self.train(name, self.folder / "job.conf", steps, *words)

    def predict(self, model: Path, samples: Array) -> Array:
        write_idx(self.folder / "samples.idx", samples)
        rows = json.loads(self.singa("predict", model, "samples.idx", "--json", "--threads=1"))
        return np.array([row.get("probabilities") or row["values"] for row in rows["predictions"]])

    def export(self, model: Path) -> Any:  # noqa: ANN401
        path = self.folder / "model.onnx"
        self.singa("export", model, "-o", path)
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(path, options)

    def with_idx_input(self, model: Path, length: int) -> Path:
        """A language model as one that takes its ids from an IDX file."""
        tensors, metadata = read_model(model)
        job = metadata["singa.job"]
        if "kTextInput" not in job:
            return model
        tokens = tensors["token.weight"].shape[0]
        job = re.sub(
            r"type: kTextInput.*?text_conf \{.*?\n    \}",
            f"type: kRandomInput store_conf {{ batchsize: 8 shape: {length} }}"
            f" random_conf {{ values: kTokens num_classes: {tokens} }}",
            job,
            flags=re.DOTALL,
        )
        return self.train_text("as_ids", job, 0, "--weights", model)

    def compare(self, model: Path, make: Callable[[list[int]], Array] | None = None) -> float:
        session = self.export(model)
        (port,) = session.get_inputs()
        require(port.shape[0] == "batch", f"the batch size is {port.shape[0]}")
        model = self.with_idx_input(model, port.shape[1])
        gaps = []
        for batch in BATCH_SIZES:
            shape = [batch, *port.shape[1:]]
            if port.type == "tensor(int64)":
                samples = random.integers(0, 7, shape)
            else:
                samples = (make(shape) if make else random.integers(0, 256, shape)).astype("f4")
            (found,) = session.run(None, {port.name: samples})
            gaps.append(difference(found, self.predict(model, samples)))
        return max(gaps)

    def example(self, job: Path) -> float:
        small = [
            "--set=layer.data.store_conf.batchsize=4",
            "--set=updater.learning_rate.base_lr=1e-4",
        ]
        words = small if job.stem in IN_SMALL_BATCHES else []
        return self.compare(self.train(job.stem, job, 3, *words))

    def layers(self, name: str) -> float:
        return self.compare(self.train_text(name, LAYER_JOBS[name]), random.standard_normal)

    def export_ops(self) -> list[Path]:
        """The tests beside the program export each example of the catalog of ops."""
        subprocess.run(
            [self.program.parent / "system_tests", "--gtest_filter=OpExportTest.*"],
            env={**os.environ, "SINGA_OP_EXPORTS": str(self.folder)},
            capture_output=True,
            check=True,
        )
        return sorted(self.folder.glob("*_*.onnx"))

    def op(self, path: Path) -> float:
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        example = safetensors.numpy.load_file(path.with_suffix(".safetensors"))
        gaps = []
        for rows in (4, 3):
            (found,) = session.run(None, {"data": example["input"][:rows]})
            wanted = example["output"][:rows]
            require(found.shape == wanted.shape, f"the shape is {found.shape}")
            gaps.append(0 if path.name.startswith(RANDOM_OPS) else difference(found, wanted))
        return max(gaps)

    def users_layers(self) -> float:
        """The example's Swish and SwiGLU, from the plug-in that the tests build."""
        plugin = self.program.parent.parent / "test/libmy_layers.so"
        job = (ROOT / "examples/custom_layer/job.conf").read_text()
        self.options = ["--plugin", plugin]
        try:
            return self.compare(self.train_text("own", job.replace('"Softsign"', '"Swish"')))
        finally:
            self.options = []

    def padded(self, name: str) -> float:
        """`singa predict` takes one input, so a twin with the same weights slices both from one."""
        paired = PAIRED_JOBS[name]
        model = self.train_text(name, paired.two_inputs)
        twin = self.train_text("twin", paired.one_input, 0, "--weights", model)
        session = self.export(model)
        gaps = []
        for marks in (np.array(paired.marks, "f4"), np.array(paired.marks[-2:], "f4")):
            data = random.standard_normal([len(marks), *session.get_inputs()[0].shape[1:]])
            (found,) = session.run(None, {"data": data.astype("f4"), "marks": marks})
            both = np.hstack([data.reshape(len(marks), -1), marks])
            gaps.append(difference(found, self.predict(twin, both)))
        return max(gaps)

    def import_net(self, name: str, dynamo: bool, free: bool) -> tuple[Any, Path, bool]:
        torch.manual_seed(1)
        make, shape = TORCH_NETS[name]
        net = make()
        net(torch.randn(16, *shape) + 1)  # Gives batch norm its statistics.
        net.eval()
        options: dict[str, Any] = {"input_names": ["x"], "dynamo": dynamo, "verbose": False}
        if free and dynamo:
            options["dynamic_shapes"] = [{0: torch.export.Dim("batch")}]
        elif free:
            options["dynamic_axes"] = {"x": {0: "batch"}}
        if not dynamo:
            options["opset_version"] = 17 if free else 11
        path, model = self.folder / "net.onnx", self.folder / "net.safetensors"
        torch.onnx.export(net, (torch.randn(2 if free else 1, *shape),), path, **options)
        scores = [] if "mlp" in name else ["--classifier"]
        summary = json.loads(self.singa("import", path, "-o", model, "--json", *scores))
        return net, model, summary["classifies"]

    def imported(self, name: str, dynamo: bool, free: bool) -> float:
        net, model, classifies = self.import_net(name, dynamo, free)
        require(classifies == ("mlp" not in name), f"classifies is {classifies}")
        samples = torch.randn(5, *TORCH_NETS[name][1])
        wanted = net(samples).softmax(1) if classifies else net(samples)
        return difference(self.predict(model, samples.numpy()), wanted.detach().numpy())

    def trained_further(self, name: str) -> float:
        """Five steps of SGD on one batch must take an imported net where they take PyTorch's."""
        net, model, _ = self.import_net(name, dynamo=True, free=True)
        samples, labels = torch.randn(32, *TORCH_NETS[name][1]), torch.randint(10, [32])
        write_idx(self.folder / "x.idx", samples.numpy())
        write_idx(self.folder / "y.idx", labels.numpy())
        job = read_model(model)[1]["singa.job"].replace("kArrayInput", "kIdxInput")
        job = job.replace("store_conf {", 'store_conf { path: "x.idx" label_path: "y.idx"')
        job += "updater { learning_rate { base_lr: 0.1 } }"
        trained = self.train_text("further", job, 5, "--weights", model)
        updater = torch.optim.SGD(net.parameters(), lr=0.1)
        before = net(samples).softmax(1)
        for _ in range(5):
            updater.zero_grad()
            torch.nn.functional.cross_entropy(net(samples), labels).backward()
            updater.step()
        wanted = net(samples).softmax(1)
        require((wanted - before).abs().max() > 100 * TOLERANCE, "training has changed too little")
        return difference(self.predict(trained, samples.numpy()), wanted.detach().numpy())

    def __iter__(self) -> Iterator[tuple[str, Callable[[], float]]]:
        jobs = [*ROOT.glob("examples/*/*.conf"), *ROOT.glob("bench/jobs/*.conf")]
        # A job that starts from the weights of others comes after them.
        for job in sorted(jobs, key=lambda job: (job.stem == "autoencoder", job)):
            if job.stem not in TOO_LARGE and job.parent.name not in NEEDS_PLUGIN | {"pretrained"}:
                yield f"export {job.relative_to(ROOT)}", partial(self.example, job)
        for name in LAYER_JOBS:
            yield f"export layers {name}", partial(self.layers, name)
        for path in self.export_ops():
            yield f"export op {path.stem}", partial(self.op, path)
        yield "export a user's layers", self.users_layers
        for name in PAIRED_JOBS:
            yield f"export padded {name}", partial(self.padded, name)
        for name in TORCH_NETS:
            for exporter in ("torchscript", "dynamo"):
                for batch in ("fixed", "free"):
                    check = partial(self.imported, name, exporter == "dynamo", batch == "free")
                    yield f"import {name} {exporter} {batch}", check
        yield "import plain_cnn and train it", partial(self.trained_further, "plain_cnn")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build/bin/singa")
    parser.add_argument("only", nargs="*", default=[""], metavar="TEXT")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        return report(Checks(arguments.singa.resolve(), Path(folder)), arguments.only)


if __name__ == "__main__":
    sys.exit(main())
