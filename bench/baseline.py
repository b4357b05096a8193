#!/usr/bin/env python3
"""Hold a build of singa to an earlier one: the same weights after 20 steps, arena and speed.

`--record` writes this build's figures to baseline.json, and without it they are compared with that
file. Its hashes hold only for its CPU model and thread count, and its times not even there. With
`--against BIN`, the other build is measured here instead, and the two take turns at being timed.
"""

import argparse
import hashlib
import json
import struct
import sys
import tempfile
from pathlib import Path

from programs import BENCH, Result, Runner, as_options, default_bin, parse

RECORD = BENCH / "baseline.json"
STEPS = 20
ARENA_TOLERANCE = 0.02
TIME_TOLERANCE = 0.03
# The two jobs for GPUs are cut down to what a CPU does in a second.
SMALLER = {
    "gpt2": ["layer.data.store_conf.batchsize=1", "layer.data.store_conf.shape=128"],
    "resnet50": ["layer.data.store_conf.batchsize=4"],
}


def singa(runner: Runner, command: str, job: str, *options: object) -> Result:
    words = [runner.bin / "singa", command, BENCH / "jobs" / f"{job}.conf", "--json"]
    settings = as_options([f"train_steps={STEPS}", *SMALLER.get(job, [])])
    return parse(runner.run([*words, "--device", "cpu", *settings, *options]))


def hash_of_tensors(model: Path) -> str:
    """The header is left out, as it has the job's text."""
    with model.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        file.seek(header_size, 1)
        return hashlib.sha256(file.read()).hexdigest()[:16]


def measure(runners: list[Runner], job: str, rounds: int) -> list[Result]:
    results: list[Result] = []
    for runner in runners:
        with tempfile.TemporaryDirectory() as folder:
            singa(runner, "train", job, "--out", folder)
            weights = hash_of_tensors(Path(folder) / "model.safetensors")
        arena = singa(runner, "check", job)["memory_bytes"]["activations"]
        results.append({"weights": weights, "arena_bytes": arena, "ms_per_step": float("inf")})
    for _ in range(rounds):
        for runner, result in zip(runners, results, strict=True):
            time = singa(runner, "bench", job, "--seconds", runner.seconds)["ms_per_step"]
            result["ms_per_step"] = min(result["ms_per_step"], round(time, 3))
    return results


def compare(job: str, ours: Result, theirs: Result, judge_time: bool) -> bool:
    """Prints a row, and returns whether the job is no worse."""
    same = bool(ours["weights"] == theirs["weights"])
    arena: float = ours["arena_bytes"] / theirs["arena_bytes"]
    time: float = ours["ms_per_step"] / theirs["ms_per_step"]
    print(f"| `{job}` | {'same' if same else 'DIFFERENT'} | {arena:.3f} | {time:.3f} |", flush=True)
    return same and arena <= 1 + ARENA_TOLERANCE and (time <= 1 + TIME_TOLERANCE or not judge_time)


def cpu_model() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(": ")[1] for line in lines if line.startswith("model name")), "")


def main() -> int:
    recorded = json.loads(RECORD.read_text())["jobs"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(recorded), help="default: those recorded")
    parser.add_argument("--bin", type=Path, default=default_bin())
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--against", type=Path, help="the folder of another singa")
    mode.add_argument("--record", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folders = [options.bin, *([options.against] if options.against else [])]
    runners = [Runner(each, "cpu", options.threads, options.seconds, None) for each in folders]

    if options.record:
        jobs = {job: measure(runners, job, options.rounds)[0] for job in options.jobs}
        record = {"cpu": cpu_model(), "threads": options.threads, "jobs": jobs}
        RECORD.write_text(json.dumps(record, indent=2) + "\n")
        return 0
    if not options.against and (unknown := sorted(set(options.jobs) - set(recorded))):
        parser.error(f"{RECORD.name} has no figures for {', '.join(unknown)}; use --against")
    print("| Job | Weights | Arena, ratio | Time, ratio |\n| --- | --- | --- | --- |")
    passed = True
    for job in options.jobs:
        ours, *others = measure(runners, job, options.rounds)
        theirs = others[0] if others else recorded[job]
        passed &= compare(job, ours, theirs, judge_time=bool(others))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
