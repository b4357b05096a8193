#!/usr/bin/env python3
"""Time the jobs in bench/jobs beside PyTorch, and print a Markdown table.

The programs take turns for several rounds on the same threads or GPU, each in a process of its own,
and each side's best median counts. PyTorch's time is that of its best mode. A machine's speed
drifts, so only the ratios within one run mean anything. What fails is reported and passed over, and
makes the exit status 1.
"""

import argparse
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from programs import BENCH, PEER_OPTIONS, REAL_SIZES, Case, ProgramError, Runner, default_bin
from rounds import Measurements, Plan, measure
from tables import print_cpu_table, print_gpu_table

CPU_JOBS = ["mlp", "cnn", "cifar_lrn", "resnet20", "lstm", "gpt"]
OTHER_SHAPES = [
    "mlp@500",
    "cnn@17",
    "resnet20@50",
    "lstm@7",
    "gpt@5",
    "odd",
    "depthwise",
    "resnet50@8",
]
# The first five have batches that fill a GPU. They come first, in case the time runs out.
GPU_JOBS = ["resnet50", "gpt2", "smollm2_lora@32", "minilm@512", "vit_small@256"]
GPU_JOBS += ["resnet20", "gpt", "cnn", "lstm", "mlp"]
MODES = ["eager", "channels_last", "compile"]


def device(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return "cuda:0" if text == "cuda" else text


def at_least(least: int, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a finite number of {least} or more")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    jobs = sorted(path.stem for path in (BENCH / "jobs").glob("*.conf"))
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    defaults = f"{' '.join(CPU_JOBS)} on the CPU, and {' '.join(GPU_JOBS)} on a GPU"
    add("workloads", nargs="*", help=f"of {', '.join(jobs)}, or NAME@BATCH; default: {defaults}")
    add("--other-shapes", action="store_true", help=f"the same as {' '.join(OTHER_SHAPES)}")
    add("--real-sizes", action="store_true", help=f"the same as {' '.join(REAL_SIZES)}")
    add("--device", type=device, default="cpu", help="cpu (the default), cuda or cuda:N")
    add(
        "--precisions",
        nargs="+",
        choices=["kFloat32", *PEER_OPTIONS],
        help="on a GPU; default: kTF32 kBF16. In kFloat32, only singa is timed",
    )
    add("--modes", nargs="*", choices=MODES, default=MODES, help="PyTorch's; none: only singa")
    add("--rounds", type=at_least(1), default=3)
    add(
        "--pairs",
        type=at_least(0),
        help="real runs set against a bench, per round; default: 3 on the CPU, and 1 on a GPU",
    )
    add("--seconds", type=at_least(0, float), default=3, help="per measurement")
    add("--timeout", type=at_least(1, float), help="the seconds after which a program has failed")
    add(
        "--limit",
        type=at_least(1, float),
        default=math.inf,
        help="the seconds for everything; what there is no time for is named, and is no failure",
    )
    add("--threads", type=at_least(1), default=len(os.sched_getaffinity(0)))
    add("--bin", type=Path, default=default_bin(), help="the folder that holds singa")
    args = parser.parse_args()

    on_cpu = args.device == "cpu"
    args.workloads += OTHER_SHAPES if args.other_shapes else []
    args.workloads += REAL_SIZES if args.real_sizes else []
    if unknown := {re.sub(r"@[0-9]+$", "", name) for name in args.workloads} - set(jobs):
        parser.error(f"there is no job for {', '.join(sorted(unknown))}")
    if on_cpu and args.precisions:
        parser.error("--precisions needs --device cuda; the CPU is timed in float32")
    args.workloads = args.workloads or (CPU_JOBS if on_cpu else GPU_JOBS)
    args.precisions = args.precisions or ([None] if on_cpu else list(PEER_OPTIONS))
    if args.pairs is None:
        args.pairs = 3 if on_cpu else 1
    return args


def measure_each(runner: Runner, cases: list[Case], plan: Plan) -> Iterator[Measurements]:
    """A case may take half of the time that is left, so that a slow compile starves no other."""
    end = runner.deadline
    for number, case in enumerate(cases, 1):
        runner.deadline = end if number == len(cases) else (time.monotonic() + end) / 2
        found = measure(runner, case, plan)
        runner.deadline = end
        yield found


def compare_on_cpu(runner: Runner, singa: str, cases: list[Case], plan: Plan) -> list[Measurements]:
    """The table comes last, as every row is set against the highest peak of the run."""
    peaks = []
    rows = []
    for found in measure_each(runner, cases, plan):
        rows.append(found)
        with found.attempt("peak"):
            probe = runner.singa("bench", Case("mlp"), "--layers", "--seconds", 0)
            peaks.append(probe["peak_flops_per_second"] / 1e9)
    print_cpu_table(runner, singa, rows, max(peaks, default=None))
    return rows


def main() -> None:
    args = parse_arguments()
    deadline = time.monotonic() + args.limit
    runner = Runner(
        args.bin.resolve(), args.device, args.threads, args.seconds, args.timeout, deadline
    )
    plan = Plan(args.modes, args.rounds, args.pairs)
    cases = [
        Case(name, precision, int(batch or 0))
        for name, _, batch in (workload.partition("@") for workload in args.workloads)
        for precision in args.precisions
    ]
    try:
        singa = runner.output(runner.bin / "singa", "--version")
    except ProgramError as error:
        sys.exit(str(error))

    if args.device == "cpu":
        rows = compare_on_cpu(runner, singa, cases, plan)
    else:
        rows = print_gpu_table(runner, singa, measure_each(runner, cases, plan))
    if failures := [f"{found.case}: {', '.join(found.failed)}" for found in rows if found.failed]:
        sys.exit("\n  ".join(["These failed:", *failures]))
    if not any(found.singa for found in rows):
        sys.exit(f"Nothing could be timed within --limit {args.limit:g}.")


if __name__ == "__main__":
    main()
