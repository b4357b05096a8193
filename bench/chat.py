#!/usr/bin/env python3
"""Fine-tune a language model on chats for one epoch, with singa and with tuned PyTorch.

The two take turns, each in a process of its own. singa runs the job that `singa init` writes. Its
time is that of the whole command, with loading, validating and saving. PyTorch's is that of its
steps alone. The loss is the mean over the tokens of the test chats' answers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from programs import BENCH, ProgramError, Result, Runner, default_bin, parse


def run_singa(runner: Runner, arguments: argparse.Namespace, folder: Path) -> Result:
    singa, job, run = runner.bin / "singa", folder / "chat.conf", folder / "run"
    runner.output(
        singa, "init", "--from", f"hf:{arguments.model}", "--data", arguments.train, "-o", job
    )
    words: list[str | Path] = [
        singa,
        "train",
        job,
        "-o",
        run,
        "--set",
        "train_epochs=1",
        "--device",
        "cpu",
    ]
    start = time.perf_counter()
    with subprocess.Popen([*words, "--threads", str(runner.threads)], stdout=sys.stderr) as child:
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise ProgramError("singa train failed")
    scores = parse(runner.run([singa, "test", run, arguments.test, "--generate", "--json"]))
    return scores | {"seconds": seconds, "peak_mib": usage.ru_maxrss / 1024}


def run_torch(runner: Runner, arguments: argparse.Namespace) -> Result:
    words = [
        sys.executable,
        BENCH / "torch_chat.py",
        arguments.model,
        arguments.train,
        arguments.test,
    ]
    return parse(runner.run(words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train", type=Path, help="JSONL with `messages`, each with one answer")
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--bin", type=Path, default=default_bin(), help="the folder of singa")
    arguments = parser.parse_args()
    runner = Runner(arguments.bin.resolve(), "cpu", arguments.threads, 0, None)
    rows = [
        "| Program | Time, s | Peak, MiB | Answer loss | Exact match |",
        "|---|---|---|---|---|",
    ]
    try:
        for _ in range(arguments.rounds):
            with tempfile.TemporaryDirectory() as folder:
                ours = run_singa(runner, arguments, Path(folder))
            for name, found in [("singa", ours), ("PyTorch", run_torch(runner, arguments))]:
                rows.append(
                    f"| {name} | {found['seconds']:.0f} | {found['peak_mib']:.0f} "
                    f"| {found['loss']:.3f} | {found['exact_match']:.0%} |"
                )
    except ProgramError as error:
        sys.exit(str(error))
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
