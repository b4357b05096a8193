"""Run singa and its peer, each in a process of its own, and read their results.

Nothing here imports PyTorch, as child processes would inherit its peak memory.
"""

import argparse
import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
# The options that give PyTorch the same arithmetic on a GPU. It has none for kFloat32.
PEER_OPTIONS = {"kTF32": ["--device", "cuda"], "kBF16": ["--device", "cuda", "--bf16"]}
# The workloads of torch_models.py. The others are in torch_steps.py.
REAL_SIZES = [
    "smollm2_lora",
    "smollm2",
    "gpt2_small",
    "minilm",
    "vit_small",
    "convnext_atto",
    "mobilenet_v2",
    "resnet18",
    "unet",
]

Result = dict[str, Any]


class ProgramError(Exception):
    """A program did not deliver its result."""


class OutOfTimeError(ProgramError):
    """The time for the whole benchmark ran out before a program had delivered its result."""


@dataclass(frozen=True)
class Case:
    """One row of a table. The CPU has no choice of precision."""

    workload: str
    precision: str | None = None
    batch: int = 0  # 0 is the workload's own.

    @property
    def name(self) -> str:
        return f"{self.workload}@{self.batch}" if self.batch else self.workload

    def __str__(self) -> str:
        return f"{self.name} in {self.precision}" if self.precision else self.name

    @property
    def has_peer(self) -> bool:
        return self.precision is None or self.precision in PEER_OPTIONS


def default_bin() -> Path:
    """The folder of the programs: bin in an unpacked package, and build/bin in the repository."""
    packaged = BENCH.parent / "bin"
    return packaged if (packaged / "singa").exists() else BENCH.parent / "build" / "bin"


def as_options(settings: Sequence[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def parse(done: subprocess.CompletedProcess[str]) -> Result:
    """The JSON object on the last line that a program printed."""
    try:
        result = json.loads(done.stdout.strip().rpartition("\n")[2])
    except json.JSONDecodeError:
        result = None
    if not isinstance(result, dict):
        raise ProgramError(f"{shlex.join(done.args)} printed no JSON object:\n{done.stdout}")
    return result


@dataclass(frozen=True)
class Timed:
    """A whole command, from the start of its process to the end."""

    seconds: float
    peak_mib: float
    done: subprocess.CompletedProcess[str]


@dataclass
class Runner:
    bin: Path
    device: str  # "cpu" or "cuda:N"
    threads: int
    seconds: float
    timeout: float | None  # For each program.
    deadline: float = math.inf  # For all of them, by time.monotonic().
    notices: set[str] = field(default_factory=set)

    def run(self, command: Sequence[object], **variables: str) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"OMP_NUM_THREADS": str(self.threads)} | variables
        words = [str(word) for word in command]
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError("there was no time for it")
        timeout = min(left, self.timeout or math.inf)
        try:
            done = subprocess.run(
                words,
                env=environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout if timeout < math.inf else None,
                check=False,
            )
        except subprocess.TimeoutExpired:
            if timeout == left:
                raise OutOfTimeError("the time ran out during it") from None
            raise ProgramError(f"{shlex.join(words)} ran past {timeout:g} s") from None
        except OSError as error:
            raise ProgramError(f"{words[0]} did not start: {error.strerror}") from None
        if (status := done.returncode) != 0:
            reason = f"status {status}" if status > 0 else f'"{signal.strsignal(-status)}"'
            raise ProgramError(f"{shlex.join(words)} ended with {reason}\n{done.stderr}".strip())
        return done

    def output(self, *command: object) -> str:
        return self.run(command).stdout.strip()

    def timed(self, *command: object, **variables: str) -> Timed:
        """GNU time measures the memory, since a child of ours would inherit our own peak."""
        with tempfile.NamedTemporaryFile("r") as peak_kib:
            start = time.perf_counter()
            done = self.run(["time", "--format=%M", "-o", peak_kib.name, *command], **variables)
            if "the cpu computes in float32" in done.stderr:
                raise ProgramError(f"this CPU lacks that precision:\n{done.stderr}")
            return Timed(time.perf_counter() - start, int(peak_kib.read()) / 1024, done)

    def singa(
        self, command: str, case: Case, *options: object, launcher: Sequence[str] = ()
    ) -> Result:
        job = BENCH / "jobs" / f"{case.workload}.conf"
        words = [self.bin / "singa", command, job, "--device", self.device, "--json", *options]
        if case.precision:
            words += ["--set", f"precision={case.precision}"]
        if case.batch:
            inputs = re.findall(r'name: "(\w+)" type: kRandomInput', job.read_text())
            words += as_options([f"layer.{x}.store_conf.batchsize={case.batch}" for x in inputs])
        done = self.run([*launcher, *words])
        if command == "bench" and done.stderr not in self.notices:
            self.notices.add(done.stderr)
            print(done.stderr, end="", file=sys.stderr)
        return parse(done)

    def bench(self, case: Case, seconds: float) -> Result:
        return self.singa("bench", case, "--seconds", seconds)

    def torch(self, case: Case, mode: str, processes: int = 1) -> Result | None:
        """None if the mode does not apply to the workload."""
        script = "torch_models.py" if case.workload in REAL_SIZES else "torch_steps.py"
        words: list[object] = [sys.executable, BENCH / script, case.workload]
        words += ["--modes", mode, "--seconds", self.seconds, "--batch", case.batch]
        words += ["--processes", processes] if processes > 1 else []
        if case.precision:
            done = self.run([*words, *PEER_OPTIONS[case.precision]], **self.only_our_gpu())
        else:
            done = self.run(words)
        return parse(done) if done.stdout.strip() else None

    def only_our_gpu(self) -> dict[str, str]:
        """The environment in which the first GPU is the one that singa uses."""
        index = int(self.device.removeprefix("cuda:"))
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        ours = str(index) if visible is None else "".join(visible.split(",")[index : index + 1])
        return {"CUDA_VISIBLE_DEVICES": ours}


def cpu_parser(description: str, rounds: int) -> argparse.ArgumentParser:
    """Has the options that `cpu_runner` reads, and `--rounds`."""
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--rounds", type=positive, default=rounds)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--bin", type=Path, default=default_bin(), help="the folder of singa")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


@contextmanager
def cpu_runner(args: argparse.Namespace, seconds: float = 0) -> Iterator[tuple[Runner, Path]]:
    """Gives a runner and a temporary folder. A program that fails ends this one."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Runner(args.bin.resolve(), "cpu", args.threads, seconds, None), Path(folder)
        except ProgramError as error:
            sys.exit(str(error))


def run_on_cpu(
    description: str, measure: Callable[[Runner, int, Path], None], rounds: int, seconds: float
) -> None:
    """Reads the command line, and calls `measure(runner, rounds, a temporary folder)`."""
    parser = cpu_parser(description, rounds)
    parser.add_argument("--seconds", type=float, default=seconds, help="per measurement")
    args = parser.parse_args()
    with cpu_runner(args, args.seconds) as (runner, folder):
        measure(runner, args.rounds, folder)
