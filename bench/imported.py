#!/usr/bin/env python3
"""Time imported models beside the same models from the hub, and beside ONNX Runtime.

The three take turns for several rounds on the same threads, and each one's best median counts.
"""

from pathlib import Path

import huggingface_hub
import onnxruntime
import torch
import transformers
from programs import Runner, run_on_cpu
from tables import cpu_name, print_line

from predict import SHAPE, time_peer

VIT = "google/vit-base-patch16-224"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CASES = [
    (VIT, (1, *SHAPE)),
    (VIT, (8, *SHAPE)),
    (MINILM, (1, 16)),
    (MINILM, (1, 128)),
    (MINILM, (32, 16)),
    (MINILM, (32, 128)),
]


def export_vit(path: Path) -> Path:
    net = transformers.AutoModelForImageClassification.from_pretrained(VIT).eval()
    free = [{0: torch.export.Dim("batch")}]
    torch.onnx.export(net, (torch.randn(2, *SHAPE),), path, dynamic_shapes=free, verbose=False)
    return path


def compare(runner: Runner, rounds: int, folder: Path) -> None:
    published = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    graphs = {VIT: export_vit(folder / "vit.onnx"), MINILM: Path(published)}
    print(f"{cpu_name()}, {runner.threads} threads. ONNX Runtime {onnxruntime.__version__}.\n")
    print_line(["Model", "Input", "Imported, ms", "From the hub, ms", "ONNX Runtime, ms"])
    print_line(["---"] * 5)
    timer, imported = runner.bin / "time_prediction", folder / "imported.safetensors"
    for name, shape in CASES:
        runner.run([runner.bin / "singa", "import", graphs[name], "-o", imported])
        arguments = (
            shape[0],
            runner.threads,
            runner.seconds,
            *(shape[1:] if name == MINILM else ()),
        )
        times = [
            (
                float(runner.output(timer, imported, *arguments)),
                float(runner.output(timer, f"hf:{name}", *arguments)),
                time_peer(graphs[name], shape, runner.threads, runner.seconds),
            )
            for _ in range(rounds)
        ]
        best = [f"{min(each):.2f}" for each in zip(*times, strict=True)]
        print_line([name.split("/")[1], str(list(shape)), *best])


if __name__ == "__main__":
    run_on_cpu(__doc__, compare, rounds=3, seconds=2)
