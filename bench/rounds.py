"""Let singa and PyTorch take turns on one case, and collect their results and failures."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from programs import Case, OutOfTimeError, ProgramError, Result, Runner
from real_run import real_over_bench

SINGA = "singa"
REAL_RUN = "the real run"


@dataclass(frozen=True)
class Plan:
    modes: list[str]
    rounds: int
    pairs: int  # Of a real run and a bench, in each round.


@dataclass
class Measurements:
    case: Case
    singa: list[Result] = field(default_factory=list)
    torch: list[Result] = field(default_factory=list)
    real_over_bench: list[float] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # SINGA, REAL_RUN or a mode of PyTorch.
    skipped: list[str] = field(default_factory=list)  # Those of them that there was no time for.

    def say(self, message: str) -> None:
        print(f"{self.case}: {message}", file=sys.stderr)

    @contextmanager
    def attempt(self, part: str) -> Iterator[None]:
        """Reports and records a program's failure, and carries on."""
        try:
            yield
        except OutOfTimeError as error:
            self.skipped.append(part)
            self.say(f"{part} was skipped: {error}")
        except ProgramError as error:
            self.failed.append(part)
            self.say(f"{part} FAILED: {error}")


def require_same_net(ours: Result, theirs: Result) -> None:
    trained = theirs.get("trained_params", theirs["params"])
    if ours["params"] != trained:
        raise ProgramError(
            f"the job trains {ours['params']} parameters, but the workload {trained}"
        )


def time_peer(runner: Runner, found: Measurements, mode: str) -> None:
    result = runner.torch(found.case, mode)
    if result is None:
        return
    require_same_net(found.singa[0], result)
    found.torch.append(result)
    found.say(f"PyTorch {result['ms_per_step']:.3f} ms ({mode})")


def measure(runner: Runner, case: Case, plan: Plan) -> Measurements:
    """A part that fails is not tried again, and once singa has failed, nothing is."""
    found = Measurements(case)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, plan.rounds + 1):
            found.say(f"round {number} of {plan.rounds}")
            with found.attempt(SINGA):
                found.singa.append(runner.bench(case, runner.seconds))
                found.say(f"singa {found.singa[-1]['ms_per_step']:.3f} ms")
            if SINGA in found.failed + found.skipped:
                break
            for mode in plan.modes:
                if case.has_peer and mode not in found.failed:
                    with found.attempt(mode):
                        time_peer(runner, found, mode)
            if plan.pairs > 0 and REAL_RUN not in found.failed:
                with found.attempt(REAL_RUN):
                    found.real_over_bench += real_over_bench(runner, case, Path(folder), plan.pairs)
    return found
