#!/usr/bin/env python3
"""Time the jobs in bench/jobs beside PyTorch, and print Markdown tables.

The programs take turns for several rounds on the same threads, each in a process of its own, and
each side's best median counts. PyTorch's time is that of its best mode. A machine's speed drifts,
so only the ratios within one run mean anything.
"""

import argparse
import json
import math
import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
BIN = BENCH.parent / "build" / "bin"
# This process imports no PyTorch, as its children would inherit its peak memory.
JOBS = ["mlp", "cnn", "cifar_lrn", "resnet20"]
MODES = ["eager", "channels_last", "compile"]
SAMPLES = 50_000  # In the data set of a real run: far more than the caches hold.

Result = dict[str, Any]


@dataclass
class Runner:
    threads: int
    seconds: float

    def output(self, *command: object) -> str:
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)}
        words = [str(word) for word in command]
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout.strip()

    def singa(self, command: str, name: str, *options: object) -> Result:
        job = BENCH / "jobs" / f"{name}.conf"
        result: Result = json.loads(self.output(BIN / "singa", command, job, "--json", *options))
        return result

    def bench(self, name: str, seconds: float) -> Result:
        return self.singa("bench", name, "--seconds", seconds)

    def torch(self, name: str, mode: str) -> Result | None:
        script = BENCH / "torch_steps.py"
        line = self.output(sys.executable, script, name, "--modes", mode, "--seconds", self.seconds)
        return json.loads(line) if line else None  # Not every mode applies to every workload.


@dataclass
class Measurements:
    singa: list[Result] = field(default_factory=list)
    torch: list[Result] = field(default_factory=list)
    real_over_bench: list[float] = field(default_factory=list)


def write_idx(path: Path, shape: tuple[int, ...], rows: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.write(struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape))
        file.writelines(rows)


def write_data_set(runner: Runner, name: str, folder: Path) -> Path:
    layers = runner.singa("check", name)["layers"]
    shape = (SAMPLES, *layers[0]["outputs"][0][1:])
    classes = range(layers[-1]["outputs"][0][1])
    rng = random.Random(0)
    write_idx(
        folder / "images", shape, (rng.randbytes(math.prod(shape[1:])) for _ in range(SAMPLES))
    )
    write_idx(folder / "labels", (SAMPLES,), [bytes(rng.choices(classes, k=SAMPLES))])
    return folder / "images"


def real_over_bench(runner: Runner, name: str, images: Path, pairs: int) -> list[float]:
    """The mean step of `singa train` on an IDX file, over that of the bench runs around it.

    Mean is set against mean, as a median would hide the steps that wait for data.
    """
    seconds = runner.seconds / 2
    ratios = []
    before = runner.bench(name, seconds)
    for _ in range(pairs):
        settings = [
            f"train_steps={before['steps_timed'] + 1}",
            "layer.data.type=kIdxInput",
            f"layer.data.store_conf.path={images}",
        ]
        options = [word for setting in settings for word in ("--set", setting)]
        real = runner.singa("train", name, "--out", images.parent / "run", "--overwrite", *options)
        after = runner.bench(name, seconds)
        bench = (before["mean_ms_per_step"] + after["mean_ms_per_step"]) / 2
        ratios.append(real["mean_ms_per_step"] / bench)
        before = after
    return ratios


def measure(runner: Runner, name: str, modes: list[str], rounds: int) -> Measurements:
    found = Measurements()
    with tempfile.TemporaryDirectory() as folder:
        images = write_data_set(runner, name, Path(folder))
        for number in range(1, rounds + 1):
            print(f"{name}: round {number} of {rounds}", file=sys.stderr)
            found.singa.append(runner.bench(name, runner.seconds))
            found.torch += filter(None, (runner.torch(name, mode) for mode in modes))
            found.real_over_bench += real_over_bench(runner, name, images, pairs=3)
    counts = {result["params"] for result in found.singa + found.torch}
    if len(counts) != 1:
        sys.exit(f"{name}: the job and the workload differ in their parameter counts: {counts}")
    return found


def table_row(name: str, found: Measurements, peak: float) -> list[str]:
    ours = min(found.singa, key=lambda result: result["ms_per_step"])
    theirs = min(found.torch, key=lambda result: result["ms_per_step"])
    return [
        f"`{name}`",
        f"{ours['ms_per_step']:.3g}",
        f"{theirs['ms_per_step']:.3g} ({theirs['mode']})",
        f"{theirs['ms_per_step'] / ours['ms_per_step']:.2f}",
        f"{ours['flops_per_step'] / ours['ms_per_step'] / 1e6 / peak:.0%}",
        f"{statistics.median(found.real_over_bench):.3f}",
        f"{max(result['peak_rss_mb'] for result in found.singa):.0f}",
        f"{min(result['process_peak_rss_mb'] for result in found.torch)}",
    ]


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=JOBS, help=f"of {', '.join(JOBS)}")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="per measurement")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(JOBS):
        parser.error(f"there is no job for {', '.join(sorted(unknown))}")

    runner = Runner(args.threads, args.seconds)
    peak = 0.0
    results = {}
    for name in args.workloads:
        peak = max(peak, float(runner.output(BIN / "fma_peak")))
        results[name] = measure(runner, name, args.modes, args.rounds)

    torch_version = next(iter(results.values())).torch[0]["torch"]
    print(f"{cpu_name()}, {args.threads} threads, multiply-add peak {peak:.0f} GFLOP/s.")
    print(f"{runner.output(BIN / 'singa', '--version')} and PyTorch {torch_version}.\n")
    header = ["Workload", "singa, ms", "PyTorch, ms", "Speed-up", "Share of peak"]
    header += ["Real step / bench", "singa, MiB", "PyTorch, MiB"]
    rows = [table_row(name, found, peak) for name, found in results.items()]
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
