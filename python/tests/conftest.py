"""The tests run against an installed package; scripts/check_wheel.sh makes one."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SINGA_DEVICE", "cpu")


@pytest.fixture
def frame():
    """Columns of most types, with missing values."""
    random = np.random.default_rng(0)
    rows = 400
    table = pd.DataFrame(
        {
            "size": random.normal(5, 2, rows).round(3),
            "weight": random.normal(size=rows).astype(np.float32),
            "count": pd.array(random.integers(100, size=rows), dtype="Int64"),
            "colour": random.choice(["red", "grün", "blue"], rows),
            "member": random.random(rows) > 0.5,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(999, size=rows), "D"),
        }
    )
    table["label"] = np.where(table["size"] + 2 * (table["colour"] == "red") > 6, "yes", "no")
    for row, column in enumerate(["size", "count", "colour", "joined"]):
        table.loc[row + 3, column] = None
    return table


@pytest.fixture
def command():
    """Runs the package's singa command, and returns what it prints."""

    def run(*words):
        return subprocess.check_output([sys.executable, "-m", "singa", *words], text=True)

    return run


@pytest.fixture
def printed(command):
    """The numbers of `singa predict`."""

    def predict(*words):
        table = pd.read_csv(io.StringIO(command("predict", *words)))
        return table.drop(columns=["input", "row", "class"], errors="ignore").to_numpy()

    return predict
