#!/usr/bin/env python3
"""Compare a GPU with the CPU on a job, in each precision.

Both train the job for a few steps. The CPU then tests the model that the GPU has trained, and both
test, predict and generate with the model that the CPU has trained. An error is the largest
difference over the largest magnitude that the CPU gives. Greedy text must be the same in kFloat32;
in the other precisions rounding may change a token, so the text is only shown.

Training a net with batch norm and kinks magnifies rounding within a few steps, so that even two
runs on the CPU with other numbers of threads exceed the limits. Give such a net fewer --steps.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# About 20 roundings in TF32 and 13 in bf16. In float32, an update can magnify a flipped ReLU.
LIMITS = {"kFloat32": 1e-3, "kTF32": 1e-2, "kBF16": 5e-2}


@dataclass
class Singa:
    """The command, on one device and in one precision."""

    program: Path
    device: str
    precision: str

    def run(self, *words: object) -> str:
        options = ["--json", f"--device={self.device}", f"--set=precision={self.precision}"]
        command = [str(word) for word in (self.program, *words, *options)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise ChildProcessError(f"{shlex.join(command)}: {done.returncode}\n{done.stderr}")
        return done.stdout

    def train(self, job: Path, steps: int, run: Path) -> list[float]:
        self.run("train", job, "--out", run, f"--set=train_steps={steps}", "--set=disp_freq=1")
        reports = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        return [report["loss"] for report in reports]

    def test(self, run: Path, data: Path) -> list[float]:
        return [json.loads(self.run("test", run, data))["loss"]]

    def predict(self, run: Path, words: str) -> list[float]:
        return list(numbers(json.loads(self.run("predict", run, *shlex.split(words)))))

    def generate(self, run: Path, chat: str) -> str:
        printed = self.run("generate", run, "--chat", chat, "--length=24", "--temperature=0")
        return str(json.loads(printed)["text"])


def numbers(value: object) -> Iterator[float]:
    """The values and probabilities in a prediction, without its indices."""
    if isinstance(value, float):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from numbers(each)


def error(found: list[float], expected: list[float]) -> float:
    if len(found) != len(expected) or not all(map(math.isfinite, found)):
        return math.inf
    return max(abs(a - b) for a, b in zip(found, expected, strict=True)) / max(map(abs, expected))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("job", type=Path)
    add("test", type=Path, help="the data to test on")
    add("--predict", action="append", default=[], help="the arguments of a `singa predict`")
    add("--chat", help="a user's turn, for a language model to answer")
    add("--steps", type=int, default=8)
    add("--device", default="cuda:0")
    add("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    return parser.parse_args()


def compare(args: argparse.Namespace, folder: Path) -> Iterator[bool]:
    cpu, reference = Singa(args.singa, "cpu", "kFloat32"), folder / "cpu"

    def measure(singa: Singa, run: Path) -> dict[str, list[float]]:
        found = {"train": singa.train(args.job, args.steps, run)}
        found["test"] = singa.test(reference, args.test)
        found["trained model"] = found["test"] if singa is cpu else cpu.test(run, args.test)
        return found | {f"predict {each}": singa.predict(reference, each) for each in args.predict}

    expected = measure(cpu, reference)
    answer = args.chat and cpu.generate(reference, args.chat)
    for precision, limit in LIMITS.items():
        gpu = Singa(args.singa, args.device, precision)
        try:
            for what, found in measure(gpu, folder / precision).items():
                worst = error(found, expected[what])
                print(
                    f"{precision:<8}  {worst:.1e}  {'ok' if worst <= limit else 'FAILED'}  {what}"
                )
                yield worst <= limit
            if args.chat:
                text = gpu.generate(reference, args.chat)
                verdict = "the same text" if text == answer else f"{text!r}, and not {answer!r}"
                print(f"{precision:<8}  generates {verdict}")
                yield text == answer or precision != "kFloat32"
        except ChildProcessError as failure:
            print(f"{precision:<8}  FAILED  {failure}")
            yield False


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        try:
            results = list(compare(args, Path(folder)))
        except ChildProcessError as failure:
            sys.exit(str(failure))
    print("passed" if all(results) else "FAILED")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
