#!/usr/bin/env python3
"""Measure how time and memory grow with the batch, the depth and the data set.

It also times a run's start, and what recomputing blocks saves and costs. The two sides of each row
take turns for several rounds, and each side's least counts.
"""

import os
import random
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from programs import BENCH, Case, ProgramError, Runner, as_options, run_on_cpu
from real_run import write_idx
from tables import cpu_name, print_line

Cost = tuple[float, float]  # Milliseconds, and the process's peak in MiB.

BATCHES = {"mlp": 64, "cnn": 128, "resnet20": 32, "lstm": 32, "gpt": 12}
STAGES = {"stage1": 3, "stage2": 2, "stage3": 2}
# For each workload, the fields that count its repeated layers.
DEPTHS = {
    "resnet20": {f"layer.{stage}.repeat": count for stage, count in STAGES.items()},
    "lstm": {"layer.lstm.recurrent_conf.num_layers": 2},
    "gpt": {"layer.block.repeat": 4},
}
SAMPLES = 25_600


def step_cost(runner: Runner, case: Case, *settings: str) -> Cost:
    result = runner.singa("bench", case, "--seconds", runner.seconds, *as_options(settings))
    return result["ms_per_step"], result["peak_rss_mb"]


def run_cost(runner: Runner, workload: str, folder: Path, *settings: str) -> Cost:
    """Of a whole `singa train`, from the start of its process to the end."""
    words = [runner.bin / "singa", "train", BENCH / "jobs" / f"{workload}.conf", "--device", "cpu"]
    options = ["--threads", runner.threads, "--out", folder / "run", "--overwrite"]
    command = [str(word) for word in (*words, *options, *as_options(settings))]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        said = process.stdout.read().decode(errors="replace") if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise ProgramError(f"{' '.join(command)} failed:\n{said}")
    return 1000 * (time.perf_counter() - start), usage.ru_maxrss / 1024


def epoch_cost(runner: Runner, folder: Path, samples: int) -> Cost:
    images = folder / f"{samples}-images"
    if not images.exists():
        rng = random.Random(0)
        write_idx(images, (samples, 784), (rng.randbytes(784) for _ in range(samples)))
        labels = bytes(rng.choices(range(10), k=samples))
        write_idx(folder / f"{samples}-labels", (samples,), [labels])
    data = ["layer.data.type=kIdxInput", f"layer.data.store_conf.path={images}"]
    return run_cost(runner, "mlp", folder, f"train_steps={samples // BATCHES['mlp']}", *data)


def print_pair(name: str, rounds: int, *sides: Callable[[], Cost]) -> None:
    costs = [[side() for side in sides] for _ in range(rounds)]
    cells = [name]
    for kind in (0, 1):
        before, after = (min(each[side][kind] for each in costs) for side in (0, 1))
        cells += [f"{before:.4g} to {after:.4g}", f"{after / before:.2f}"]
    print_line(cells)


def measure(runner: Runner, rounds: int, folder: Path) -> None:
    print(f"{cpu_name()}, {runner.threads} threads.\n")
    print_line(["Change", "Time, ms", "Ratio", "Peak memory, MiB", "Ratio"])
    print_line(["---"] * 5)
    for name, batch in BATCHES.items():
        sides = [partial(step_cost, runner, Case(name, batch=n * batch)) for n in (1, 10)]
        print_pair(f"`{name}`, 10 times the batch of {batch}", rounds, *sides)
    for name, fields in DEPTHS.items():
        settings = [[f"{field}={n * count}" for field, count in fields.items()] for n in (1, 10)]
        sides = [partial(step_cost, runner, Case(name), *each) for each in settings]
        print_pair(f"`{name}`, 10 times the repeated layers", rounds, *sides)
    sides = [partial(epoch_cost, runner, folder, n * SAMPLES) for n in (1, 10)]
    print_pair(f"`mlp`, an epoch of 10 times {SAMPLES:,} samples", rounds, *sides)

    resnet50 = Case("resnet50", batch=8)
    choices = [f"neuralnet.recompute={choice}" for choice in ("false", "true")]
    sides = [partial(step_cost, runner, resnet50, choice) for choice in choices]
    print_pair(f"`{resnet50}` with `recompute`", rounds, *sides)
    kept, recomputed = (
        runner.singa("check", resnet50, "--set", choice)["memory_bytes"]["activations"] / 2**20
        for choice in choices
    )
    print(f"\nRecomputing takes its activations from {kept:.0f} to {recomputed:.0f} MiB.")
    first = max(run_cost(runner, "cnn", folder, "train_steps=1")[0] for _ in range(rounds))
    print(f"A whole run of one step of `cnn` takes at most {first:.0f} ms.")


if __name__ == "__main__":
    run_on_cpu(__doc__, measure, rounds=2, seconds=1)
