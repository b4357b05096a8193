"""The package as a guest in a process: signals, threads, terminals, notebooks and PyTorch."""

import importlib.util
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import singa
from jupyter_client.manager import run_kernel

JOB = """
import numpy as np, singa
x = np.random.default_rng(0).normal(size=(500, 8))
job = singa.init(x, x[:, 0] > 0)
"""
ENDLESS = "singa.train(job, 'run', set={'train_steps': 10**9, 'early_stop_patience': None})"


def test_ctrl_c_saves_a_checkpoint_under_a_bar_in_a_terminal():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    child = subprocess.Popen([sys.executable, "-c", JOB + ENDLESS], stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    try:
        while not re.search(rb"\r[^\n]*\d+/1000000000  loss", shown):
            shown += os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(ours, 4096)
        assert child.wait(60) == -signal.SIGINT
    finally:
        child.kill()
    saved = re.search(rb"Stopped at step \d+ and saved (\S+);", shown)
    assert Path(saved[1].decode(), "manifest.json").exists()


def test_a_signal_that_reaches_another_thread_stops_a_run():
    elsewhere = """
import signal, threading
threading.Timer(0.5, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGINT)).start()
"""
    child = subprocess.run(
        [sys.executable, "-c", JOB + elsewhere + ENDLESS], capture_output=True, timeout=60
    )
    assert child.returncode == -signal.SIGINT


def test_a_notebook_shows_the_bar_and_interrupts():
    shown = []
    with run_kernel() as client:
        kernel = client.parent

        def on_message(message):
            before = "  loss " in "".join(shown)
            shown.append(message["content"].get("text", ""))
            if not before and "  loss " in shown[-1]:
                kernel.interrupt_kernel()

        reply = client.execute_interactive(JOB + ENDLESS, output_hook=on_message, timeout=120)
    assert reply["content"]["ename"] == "KeyboardInterrupt"
    assert re.search(r"\r\[-+\] \d+/1000000000", "".join(shown))
    assert list(Path("run/checkpoint").glob("step*/manifest.json"))


def test_callbacks_stop_a_run_that_then_resumes_to_the_same_bits(frame, capsys):
    def train(out, **options):
        job = singa.init(frame, "label", progress=False)
        return singa.train(job, out, set={"train_steps": 20}, progress=False, **options)

    def fail(step, steps, loss):
        if step == 10:
            raise KeyError("mine")

    stopped = train("run", on_step=lambda step, steps, loss: step == 4)
    assert (stopped.finished, stopped.model) == (False, None)
    with pytest.raises(KeyError, match="mine"):
        train("run", resume=True, on_step=fail)
    reports = []
    run = train("run", resume=True, on_report=reports.append)
    assert run.model.read_bytes() == train("whole").model.read_bytes()
    assert reports[-1]["step"] == 20
    assert capsys.readouterr().err == ""


def test_a_job_file_takes_data_and_processes(frame, command):
    frame.to_csv("rows.csv", index=False)
    command("init", "--data", "rows.csv", "--target", "label", "-o", "rows.conf")
    changes = {"train_steps": 4, "cluster.nworkers_per_group": 2}
    assert "2 processes" in singa.train("rows.conf", set=changes).result["cluster"]
    job = singa.Job("rows.conf")
    job.set_data(frame[:200])
    run = singa.train(job, "folds", set={"train_steps": 4}, folds=2)
    assert sum(fold["samples"] for fold in run.result["folds"]) == 200


def test_the_command_has_the_packages_version():
    printed = subprocess.check_output([Path(sys.executable).with_name("singa"), "--version"])
    assert printed.decode().split() == ["singa", singa.__version__]


@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs PyTorch")
@pytest.mark.parametrize("order", ["singa, torch", "torch, singa"])
def test_it_shares_a_process_with_pytorch(order):
    program = f"""
import {order}
x = torch.randn(200, 3, 16, 16, requires_grad=True)
convolution = torch.nn.Conv2d(3, 8, 3)
before = convolution(x)
threads = torch.get_num_threads()
job = singa.init(x, x.mean((1, 2, 3)) > 0)
model = singa.load(singa.train(job, "run", set={{"train_steps": 5, "warmup_steps": 0}}))
expected = torch.from_numpy(model.predict(x.detach().numpy()))
assert torch.equal(torch.from_dlpack(model.predict(x)), expected)
assert model.predict(x.bfloat16()).shape == (200, 2)
assert torch.equal(convolution(x), before) and torch.get_num_threads() == threads
"""
    subprocess.run([sys.executable, "-c", program], check=True)
