#!/usr/bin/env python3
"""Have TensorBoard's own reader load a run's events, and a headless browser open its report.

Usage: check_report.py [--singa PROGRAM] [--picture PNG]. It needs the Python packages tensorboard
and playwright, and Debian's chromium and dataset-fashion-mnist.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ROOT = Path(__file__).resolve().parent.parent
JOB = ROOT / "examples" / "fashion_mnist" / "job.conf"
SHORT = ["train_steps=400", "disp_freq=10", "test_after=0", "test_freq=100", "checkpoint_freq=250"]
RUNS = {"base": [], "slow": ["updater.learning_rate.base_lr=3e-4"]}


def require(holds: bool, what: str) -> None:
    print(f"{'ok' if holds else 'FAILED':8}{what}")
    if not holds:
        sys.exit(1)


def train(singa: Path, folder: Path, name: str) -> None:
    options = [word for setting in SHORT + RUNS[name] for word in ("--set", setting)]
    command = [str(singa), "train", str(JOB), "--device", "cpu", "--out", name, "--resume"]
    subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)


def check_events(run: Path) -> None:
    events = EventAccumulator(str(run)).Reload()
    expected: dict[str, list[tuple[int, float]]] = {}
    for line in (run / "metrics.jsonl").read_text().splitlines():
        report = json.loads(line)
        for name in report.keys() - {"step", "phase", "samples"}:
            tag = f"{name}/{report['phase']}"
            expected.setdefault(tag, []).append((report["step"], report[name]))
    for tag, points in sorted(expected.items()):
        found = events.Scalars(tag)
        same = len(found) == len(points) and all(
            each.step == step and math.isclose(each.value, value, rel_tol=1e-6)
            for each, (step, value) in zip(found, points, strict=True)
        )
        require(same, f"{run.name}: {tag} has the {len(points)} points of metrics.jsonl")
    kinds = {tag.partition("/")[0] for tag in events.Tags()["scalars"]}
    require({"speed", "memory", "weight_norm", "gradient_norm"} <= kinds, f"{run.name}: {kinds}")


def check_page(report: Path, picture: Path | None) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        page = browser.new_page(offline=True, viewport={"width": 1220, "height": 1070})
        fetched: list[str] = []
        complaints: list[str] = []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        require(fetched == [report.as_uri()], "the page fetches nothing")
        require(not complaints, f"the browser has no complaint {complaints}")
        require(page.evaluate("document.compatMode") == "CSS1Compat", "it is standard HTML")
        require(page.locator(".plot").count() == 3, "it has plots of loss, accuracy and lr")
        boxes = [line.bounding_box() for line in page.locator(".plot g > polyline").all()]
        drawn = sum(box is not None and box["width"] > 200 for box in boxes)
        require(drawn == 5 * len(RUNS), f"{drawn} curves span their plots")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        require(widths == [28] * 16 * len(RUNS), f"{len(widths)} mistakes show as images")
        require(page.locator(".confusion tr").count() == 11 * len(RUNS), "confusion matrices")
        require(page.locator(".settings tr").count() == 2, "one setting differs")
        require(page.locator(".net rect.learns").count() > 0, "the nets are drawn")
        if picture:
            page.screenshot(path=picture)
        browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument("--picture", type=Path, help="save the top of the page")
    arguments = parser.parse_args()
    singa = arguments.singa.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for run in RUNS:
            train(singa, folder, run)
        # As if it had been killed just before its end, so that it repeats some steps.
        (folder / "slow" / "model.safetensors").unlink()
        shutil.rmtree(folder / "slow" / "checkpoint" / "step400")
        train(singa, folder, "slow")
        for run in RUNS:
            check_events(folder / run)
        command = [str(singa), "report", *RUNS, "-o", "report.html", "--device", "cpu"]
        subprocess.run(command, cwd=folder, check=True)
        check_page(folder / "report.html", arguments.picture)


if __name__ == "__main__":
    main()
