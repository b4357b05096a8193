#!/usr/bin/env python3
"""Time a pipeline of two equal stages, each on one thread, against the whole net on one thread.

The setups take turns as in scaling.py. Each speed-up is over the faster of the two ways in which
one worker can run the net: on the whole batch, or on the pipeline's micro-batches.
"""

import argparse
import os
import sys
from pathlib import Path

from compare import at_least
from programs import Case, Runner, default_bin
from scaling import TWO, Setup, Singa, measure, summary
from tables import cpu_name, print_line

ALONE = [
    Singa("One worker, whole batch", (), fields=("neuralnet.micro_batches=1",)),
    Singa("One worker, micro-batches", ()),
]
STAGES = [
    Singa("Two stages, as threads", (*TWO, "nworkers_per_procs=2")),
    Singa("Two stages, as processes", TWO),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=9)
    add("--bin", type=Path, default=default_bin(), help="the folder that holds singa")
    args = parser.parse_args()
    runner = Runner(args.bin.resolve(), "cpu", 1, 1.0, None)
    setups: list[Setup] = [*ALONE, *STAGES]
    found = measure(runner, Case("pipeline"), setups, args.rounds)
    if any(series.failed for series in found.values()):
        sys.exit("a setup has failed")

    best = [min(times) for times in zip(*(found[setup].times for setup in ALONE), strict=True)]
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores. Rounds: {args.rounds}.\n")
    print_line(["Setup", "ms per step", "Speed-up over one worker"])
    print_line(["---"] * 3)
    for setup, series in found.items():
        gains = [alone / time for alone, time in zip(best, series.times, strict=True)]
        print_line([setup.name, summary(series.times, 1), summary(gains)])
    print("\nEach figure is the median over the rounds, with the quartiles.")


if __name__ == "__main__":
    main()
