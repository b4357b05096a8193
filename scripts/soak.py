#!/usr/bin/env python3
"""Train a job in several processes, kill one at random now and then, and see that nothing changes.

An undisturbed twin runs beside it. Both must end in the same model, and the memory of every
process that lives throughout must stay level.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JOB = ROOT / "test" / "hosts" / "convolution.conf"
SETTINGS = [
    "cluster.nworkers_per_group=2",
    "cluster.nservers_per_group=2",
    "cluster.max_restarts=1000000",
    "checkpoint_seconds=1",
    "disp_freq=1000",
]
ENDLESS = 10**9
STOPPED = 75
MEAN_SECONDS_BETWEEN_KILLS = 10
MOST_GROWTH_KIB = 2048


def require(holds: bool, what: str) -> None:
    print(f"{'ok' if holds else 'FAILED':8}{what}", flush=True)
    if not holds:
        sys.exit(1)


def resident_kib(pid: int) -> int:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") // 1024


class Run:
    """One `singa train`, which is ended at the latest when `stack` is."""

    def __init__(self, command: list[str], folder: Path, stack: contextlib.ExitStack) -> None:
        self.command, self.folder, self.stack = command, folder, stack
        self.log = folder.with_suffix(".log")
        self.start(ENDLESS)

    def start(self, steps: int) -> None:
        command = [*self.command, "--out", str(self.folder), "--set", f"train_steps={steps}"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        self.stack.callback(self.process.kill)

    def children(self) -> list[int]:
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]

    def finish(self, status: int) -> int:
        """Return the step that it has come to."""
        output = self.process.communicate()[0]
        if self.process.returncode != status:
            print(*self.log.read_text().splitlines()[-20:], sep="\n")
        require(self.process.returncode == status, f"{self.folder.name} exits with {status}")
        return int(json.loads(output)["step"])


def disturb(victim: Run, twin: Run, seconds: float, seed: int) -> dict[str, list[int]]:
    """Return the memory of each lasting process, second by second."""
    chance = random.Random(seed)
    memory = defaultdict(list)
    kills = 0
    end = time.monotonic() + seconds
    while time.monotonic() < end and victim.process.poll() is None and twin.process.poll() is None:
        if chance.random() < 1 / MEAN_SECONDS_BETWEEN_KILLS and (children := victim.children()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(children), signal.SIGKILL)
                kills += 1
        time.sleep(1)
        memory["the disturbed supervisor"].append(resident_kib(victim.process.pid))
        for i, pid in enumerate(sorted(twin.children())):
            memory[f"process {i} of the twin"].append(resident_kib(pid))
    require(kills > 0, f"{kills} kills, {victim.log.read_text().count('(restart ')} restarts")
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the kills")
    parser.add_argument("--set", action="append", default=[], metavar="FIELD=VALUE")
    args = parser.parse_args()
    command = [str(args.singa), "train", str(JOB), "--device=cpu", "--threads=1", "--json"]
    command += ["--resume", *(f"--set={setting}" for setting in SETTINGS + args.set)]
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runs = victim, twin = [Run(command, work / name, stack) for name in ("disturbed", "twin")]
        memory = disturb(victim, twin, 60 * args.minutes, args.seed)
        for run in runs:
            run.process.terminate()
        steps = max(run.finish(STOPPED) for run in runs) + 10
        for run in runs:
            run.start(steps)
            run.finish(0)
        models = {(run.folder / "model.safetensors").read_bytes() for run in runs}
        require(len(models) == 1, f"the same bits after {steps} steps")
    for name, sizes in memory.items():
        quarter = len(sizes) // 4  # The first is for warming up.
        early = statistics.median(sizes[quarter : 2 * quarter])
        late = statistics.median(sizes[-quarter:])
        require(late - early <= MOST_GROWTH_KIB, f"{name} goes from {early:.0f} to {late:.0f} KiB")


if __name__ == "__main__":
    main()
