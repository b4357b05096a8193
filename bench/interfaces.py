#!/usr/bin/env python3
"""Time one prediction from C++, from C and from Python, on a tensor, on rows and on texts.

It needs the singa package and pandas, and the target time_interfaces of the same build. The
interfaces take turns, and each figure is the least of its rounds' medians.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import singa

ROOT = Path(__file__).resolve().parent.parent
ROWS = 50_000


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # As time_interfaces names it.
    model: str
    count: int
    data: object  # For Python.
    file: Path | None = None


def trained(job: singa.Job, folder: Path) -> str:
    changes = {"train_steps": 20, "warmup_steps": 0}
    return str(singa.train(job, folder, set=changes, device="cpu", progress=False).folder)


def make_cases(work: Path, encoder: str) -> list[Case]:
    random = np.random.default_rng(0)
    x = (np.arange(ROWS * 64) % 251).astype(np.float32).reshape(ROWS, 64)
    job = singa.init(
        random.normal(size=(2000, 64)),
        random.integers(10, size=2000),
        task="classes",
        progress=False,
    )
    net = trained(job, work / "net")
    numbers = {f"n{i}": random.normal(size=ROWS).round(4) for i in range(8)}
    names = {f"c{i}": random.choice(["north", "south", "east", "west"], ROWS) for i in range(4)}
    frame = pd.DataFrame(numbers | names)
    table = trained(
        singa.init(frame[:2000], frame["n0"][:2000].rename("y") > 0, progress=False), work / "table"
    )
    frame.to_csv(work / "rows.tsv", sep="\t", index=False)
    cases = [
        Case("1 sample of 64 floats", "tensor", net, 1, x[:1]),
        Case(f"{ROWS:,} such samples", "tensor", net, ROWS, x),
        Case(
            "1 row of 12 cells, as a dict",
            "rows",
            table,
            1,
            frame.iloc[0].to_dict(),
            work / "rows.tsv",
        ),
        Case("1 such row, as a DataFrame", "rows", table, 1, frame[:1], work / "rows.tsv"),
        Case(f"{ROWS:,} rows, as a DataFrame", "rows", table, ROWS, frame, work / "rows.tsv"),
    ]
    if encoder:
        texts = [f"my card number {i} has not arrived yet" for i in range(256)]
        (work / "texts.txt").write_text("\n".join(texts))
        cases.append(Case("1 text", "texts", encoder, 1, texts[:1], work / "texts.txt"))
        cases.append(Case("256 texts", "texts", encoder, 256, texts, work / "texts.txt"))
    return cases


def median_microseconds(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def measure(case: Case, interface: str, program: Path, seconds: float) -> float:
    if interface == "python":
        model = singa.load(case.model, device="cpu")
        return median_microseconds(lambda: model.predict(case.data), seconds)
    words = [program, interface, case.kind, case.model, case.count, seconds, case.file or ""]
    return float(subprocess.check_output([str(word) for word in words]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/time_interfaces")
    parser.add_argument("--encoder", default="", help="an encoder of text, to time texts too")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each median")
    options = parser.parse_args()
    print("| Microseconds for | C++ | C | Python |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for case in make_cases(Path(work), options.encoder):
            rounds = [
                [
                    measure(case, each, options.program, options.seconds)
                    for each in ("cpp", "c", "python")
                ]
                for _ in range(options.rounds)
            ]
            cells = " | ".join(f"{min(times):,.1f}" for times in zip(*rounds, strict=True))
            print(f"| {case.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
