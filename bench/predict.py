#!/usr/bin/env python3
"""Time ResNet-18's predictions beside ONNX Runtime's, which runs the model that singa exports.

The two take turns for several rounds on the same threads, and each side's best median counts.
"""

import statistics
import time
from pathlib import Path

import numpy as np
import onnxruntime
from programs import BENCH, Runner, as_options, run_on_cpu
from tables import cpu_name, print_line

JOB = BENCH.parent / "examples" / "pretrained" / "resnet18.conf"
SHAPE = (3, 224, 224)
BATCHES = (1, 32)
UNTRAINED = [
    "train_steps=0",
    "layer.data.type=kRandomInput",
    f"layer.data.store_conf={{ batchsize: 1 shape: {list(SHAPE)} mean_value: 127 std_value: 74 }}",
]


def time_peer(model: Path, shape: tuple[int, ...], threads: int, seconds: float) -> float:
    """Inputs of two axes are tokens, and any other is pictures."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    pictures = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    samples = np.ones(shape, np.int64) if len(shape) == 2 else pictures
    inputs = {port.name: samples for port in session.get_inputs()}
    session.run(None, inputs)
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def compare(runner: Runner, rounds: int, folder: Path) -> None:
    singa, run, exported = runner.bin / "singa", folder / "run", folder / "model.onnx"
    runner.run([singa, "train", JOB, "--device", "cpu", "--out", run, *as_options(UNTRAINED)])
    runner.run([singa, "export", run, "-o", exported])

    print(f"{cpu_name()}, {runner.threads} threads. ONNX Runtime {onnxruntime.__version__}.\n")
    print_line(["Batch", "singa, ms", "ONNX Runtime, ms", "Speed-up"])
    print_line(["---"] * 4)
    for batch in BATCHES:
        arguments = (batch, runner.threads, runner.seconds)
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(float(runner.output(runner.bin / "time_prediction", run, *arguments)))
            theirs.append(time_peer(exported, (batch, *SHAPE), *arguments[1:]))
        ratio = min(theirs) / min(ours)
        print_line([str(batch), f"{min(ours):.1f}", f"{min(theirs):.1f}", f"{ratio:.2f}"])


if __name__ == "__main__":
    run_on_cpu(__doc__, compare, rounds=3, seconds=3)
