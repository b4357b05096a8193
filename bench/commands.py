#!/usr/bin/env python3
"""Time singa's commands beside their peers, each on a small input and on one ten times as large.

singa's time is that of its whole process, unless the row says otherwise. A peer starts from the
same files, but its Python has started and has made its imports. The two take turns for several
rounds on the same threads, and each side's best median counts. The tokens, predictions and scores
that the commands print must agree with the peer's.
"""

import fnmatch
import os
import statistics
import time
from importlib.metadata import version

import commands_models
import commands_pictures
import commands_tables
import commands_tensors
import commands_texts
import torch
import transformers
from commands_row import Row, Timer, Workspace
from programs import ProgramError, cpu_parser, cpu_runner
from tables import UNKNOWN, cpu_name, print_line

ROWS = [
    *commands_tables.ROWS,
    *commands_texts.ROWS,
    *commands_pictures.ROWS,
    *commands_tensors.ROWS,
    *commands_models.ROWS,
]
PEERS = ["pandas", "tokenizers", "pillow", "onnxruntime", "torch", "transformers"]
TIMES = ["singa, ms", "Peer, ms", "Speed-up"]
COLUMNS = ["Row", "Small, large", *TIMES, *(f"Large: {name}" for name in TIMES), "singa's growth"]


def median_time(timer: Timer, seconds: float) -> float:
    deadline = time.monotonic() + seconds
    times = [timer()]
    while time.monotonic() < deadline:
        times.append(timer())
    return statistics.median(times)


def measure(row: Row, work: Workspace, size: int, rounds: int) -> list[float]:
    """Returns the milliseconds of singa, and then of its peer if it has one."""
    sides = row.prepare(work, size)
    timers = [sides.singa, sides.peer] if sides.peer else [sides.singa]
    turns = [[median_time(timer, work.runner.seconds) for timer in timers] for _ in range(rounds)]
    if sides.verify:
        try:
            sides.verify()
        except AssertionError as error:
            raise ProgramError(f"{row.name}: singa and its peer disagree: {error}") from None
    return [min(times) for times in zip(*turns, strict=True)]


def time_cells(times: list[float]) -> list[str]:
    cells = [f"{each:.3g}" if each < 999 else f"{each:,.0f}" for each in times]
    return cells + ([f"{times[1] / times[0]:.2f}"] if len(times) == 2 else [UNKNOWN, UNKNOWN])


def print_table(rows: list[Row], work: Workspace, rounds: int) -> None:
    start = median_time(work.command("--version"), work.runner.seconds)
    peers = ", ".join(f"{name} {version(name)}" for name in PEERS)
    print(f"{cpu_name()}, {work.runner.threads} threads. {peers}.")
    print(f"singa's start, which each command includes, takes {start:.0f} ms.\n")
    print_line(COLUMNS)
    print_line(["---"] * len(COLUMNS))
    for row in rows:
        small, large = (measure(row, work, size, rounds) for size in row.sizes)
        cells = [f"`{row.name}`", f"{row.sizes[0]:,}, {row.sizes[1]:,} {row.unit}"]
        print_line([*cells, *time_cells(small), *time_cells(large), f"{large[0] / small[0]:.1f}"])
    print()


def main() -> None:
    parser = cpu_parser(__doc__, rounds=3)
    parser.add_argument("rows", nargs="*", help="names, or patterns such as 'export-*'")
    parser.add_argument("--list", action="store_true", help="only say what the rows include")
    parser.add_argument("--seconds", type=float, default=0.2, help="per measurement")
    args = parser.parse_args()

    names = [row.name for row in ROWS]
    chosen: set[str] = set()
    for pattern in args.rows or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            parser.error(f"no row is named {pattern}. The rows are {', '.join(names)}")
        chosen.update(matches)
    rows = [row for row in ROWS if row.name in chosen]

    if not args.list:
        # singa reads data on all the cores that it may use, whatever its threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
        os.environ["RAYON_NUM_THREADS"] = str(args.threads)  # For tokenizers.
        torch.set_num_threads(args.threads)
        transformers.logging.disable_progress_bar()
        with cpu_runner(args, args.seconds) as (runner, folder):
            print_table(rows, Workspace(runner, folder), args.rounds)
    for row in rows:
        print(f"- `{row.name}`: {row.definition}")


if __name__ == "__main__":
    main()
