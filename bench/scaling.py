#!/usr/bin/env python3
"""Time one job on one worker and on two, by every kind of exchange, beside PyTorch's DDP.

The batch stays the same, and each worker has one thread. The setups take turns for many short
rounds. A machine's speed drifts, so each ratio is taken within a round, and the Markdown table
gives its median and quartiles. What fails is reported and passed over, and makes the exit status 1.
"""

import argparse
import os
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

from compare import CPU_JOBS, MODES, at_least
from programs import Case, ProgramError, Result, Runner, default_bin
from rounds import require_same_net
from tables import cpu_name, print_line, print_row

COLUMNS = ["Setup", "ms per step", "Speed-up over singa alone", "Over DDP", "Bytes sent per step"]


@dataclass(frozen=True)
class Singa:
    name: str
    cluster: tuple[str, ...]  # Fields of ClusterProto.
    launcher: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()  # Any others of the job.

    def time(self, runner: Runner, case: Case) -> Result:
        settings = [*(f"cluster.{setting}" for setting in self.cluster), *self.fields]
        options = [word for setting in settings for word in ("--set", setting)]
        options += ["--threads", "1", "--seconds", str(runner.seconds)]
        return runner.singa("bench", case, *options, launcher=self.launcher)


@dataclass(frozen=True)
class Peer:
    name: str
    processes: int
    mode: str

    def time(self, runner: Runner, case: Case) -> Result:
        result = runner.torch(case, self.mode, self.processes)
        if result is None:
            raise ProgramError(f"{self.mode} does not apply to {case}; choose another --mode")
        return result


Setup = Singa | Peer

TWO = ("nworkers_per_group=2",)
SERVERS = (*TWO, "nservers_per_group=2")
PLAIN_TCP = ("tcp=true", "encrypt=false")
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2")

ALONE = Singa("singa alone", ())
# Each exchange without and with encryption.
OVER_TCP = {
    name: (
        Singa(f"{name}, TCP", (*cluster, *PLAIN_TCP)),
        Singa(f"{name}, encrypted TCP", (*cluster, "tcp=true")),
    )
    for name, cluster in (("All-reduce", TWO), ("2 servers", SERVERS))
}
SHARED = [
    Singa("All-reduce, ipc", TWO),
    Singa("All-reduce, mpirun", TWO, MPIRUN),
    Singa("All-reduce, 2 threads", (*TWO, "nworkers_per_procs=2")),
    Singa("All-reduce, ipc, bf16", (*TWO, "compression=kBF16")),
    Singa("All-reduce, ipc, top 1%", (*TWO, "compression=kTopK", "top_k_ratio=0.01")),
    *OVER_TCP["All-reduce"],
    Singa("2 servers, ipc", SERVERS),
    Singa("1 separate server, ipc", (*TWO, "server_worker_separate=true")),
    *OVER_TCP["2 servers"],
]


@dataclass
class Series:
    """A setup's results, one for each round until it failed."""

    results: list[Result] = field(default_factory=list)
    failed: bool = False

    @property
    def times(self) -> list[float]:
        return [result["ms_per_step"] for result in self.results]

    def over(self, other: "Series") -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.times, other.times, strict=False)]


def measure(runner: Runner, case: Case, setups: list[Setup], rounds: int) -> dict[Setup, Series]:
    found = {setup: Series() for setup in setups}
    first: Result | None = None
    for number in range(1, rounds + 1):
        # Back and forth, so that a steady drift favours no setup.
        for setup in setups if number % 2 else reversed(setups):
            if found[setup].failed:
                continue
            try:
                result = setup.time(runner, case)
                first = first or result
                require_same_net(first, result)
                found[setup].results.append(result)
                outcome = f"{result['ms_per_step']:.3f} ms"
            except ProgramError as error:
                found[setup].failed = True
                outcome = f"FAILED: {error}"
            print(f"round {number} of {rounds}: {setup.name}: {outcome}", file=sys.stderr)
    return found


def summary(values: list[float], digits: int = 2) -> str:
    """The median, and the quartiles if there are several values."""
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if values else "-"
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(found: dict[Setup, Series], ddp: Peer) -> None:
    print_line(COLUMNS)
    print_line(["---"] * len(COLUMNS))
    for setup, series in found.items():
        cells = [setup.name + (" (failed)" if series.failed else ""), summary(series.times, 1)]
        cells += [summary(found[base].over(series)) for base in (ALONE, ddp)]
        if isinstance(setup, Singa) and series.results:
            sent = statistics.median(result["bytes_per_step"] for result in series.results)
            cells.append(f"{sent:,.0f}")
        print_row(COLUMNS, dict(zip(COLUMNS, cells, strict=False)))
    print(
        "\nEach figure is the median over the rounds, with the quartiles. The bytes are the first"
        "\nworker's. singa's batch norm is synchronised over the whole batch. PyTorch's is per"
        "\nworker, as it has no SyncBatchNorm on the CPU."
        "\n\nA step's time with encryption, over its time without:\n"
    )
    for name, (plain, encrypted) in OVER_TCP.items():
        print(f"- {name}: {summary(found[encrypted].over(found[plain]))}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("workload", nargs="?", choices=CPU_JOBS, default="cnn", help="default: cnn")
    add("--mode", choices=MODES, default="channels_last", help="PyTorch's; default: channels_last")
    add("--rounds", type=at_least(1), default=15)
    add("--seconds", type=at_least(0, float), default=0.6, help="per measurement")
    add("--timeout", type=at_least(1, float), help="the seconds after which a program has failed")
    add("--bin", type=Path, default=default_bin(), help="the folder that holds singa")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    runner = Runner(args.bin.resolve(), "cpu", 1, args.seconds, args.timeout)
    try:
        versions = runner.output(runner.bin / "singa", "--version")
    except ProgramError as error:
        sys.exit(str(error))

    peer = Peer("PyTorch alone", 1, args.mode)
    ddp = Peer("PyTorch, DDP over Gloo", 2, args.mode)
    found = measure(runner, Case(args.workload), [ALONE, *SHARED, ddp, peer], args.rounds)
    if results := found[peer].results + found[ddp].results:
        versions += f" and PyTorch {results[0]['torch']} ({args.mode})"
    print(f"{cpu_name()}, {len(os.sched_getaffinity(0))} cores.\n{versions}.")
    print(f"`{args.workload}`, with a thread for each worker. Rounds: {args.rounds}.\n")
    print_table(found, ddp)
    if failures := [setup.name for setup, series in found.items() if series.failed]:
        sys.exit("\n  ".join(["These failed:", *failures]))


if __name__ == "__main__":
    main()
