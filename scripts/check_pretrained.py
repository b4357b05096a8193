#!/usr/bin/env python3
"""Check that the jobs in examples/pretrained give PyTorch's logits.

It needs torch, timm and safetensors, and to fetch the files, huggingface_hub.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
LIMIT = 1e-3
MODELS = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
# With a loss that reads no classes, a model predicts its scores, and not their softmax.
SCORES = ["layer.loss.type=kDummy", "layer.loss.dummy_conf.output=true"]


@dataclass
class Singa:
    """The command, working in a scratch folder."""

    command: Path
    folder: Path

    def run(self, *arguments: str | Path, settings: list[str] | None = None) -> str:
        words = [self.command, *arguments, *(f"--set={each}" for each in settings or [])]
        done = subprocess.run(words, cwd=self.folder, capture_output=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr.decode(errors="replace"))
        return done.stdout.decode()

    def convert(self, name: str, weights: Path, settings: list[str]) -> None:
        """Make the model "run" of the weights, with no training."""
        job = ROOT / "examples" / "pretrained" / f"{name}.conf"
        options = ["--weights", str(weights), "--out", "run", "--overwrite"]
        self.run("train", job, *options, settings=["train_steps=0", "updater.type=kSGD", *settings])

    def scores(self, data: str) -> torch.Tensor:
        rows = json.loads(self.run("predict", "run", data, "--json"))["predictions"]
        return torch.tensor([row["values"] for row in rows])


def fetch(name: str, hub: Path | None) -> Path:
    repository = MODELS[name]
    if hub is not None:
        return (hub / repository.split("/")[1]).resolve()
    from huggingface_hub import hf_hub_download

    paths = [
        Path(hf_hub_download(repository, file)) for file in ["config.json", "model.safetensors"]
    ]
    return paths[0].parent


def agree(what: str, ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    error = float((ours.reshape(theirs.shape) - theirs).abs().max())
    print(f"{what}: {theirs.numel()} logits up to {theirs.abs().max():.1f} differ by {error:.1e}")
    return error <= LIMIT


def check_resnet(singa: Singa, name: str, files: Path) -> bool:
    import timm

    # Smooth patches of colour, with some grain.
    patches = torch.nn.functional.interpolate(torch.rand(4, 3, 9, 9), size=224, mode="bilinear")
    images = (patches * 235 + torch.rand(4, 3, 224, 224) * 20).to(torch.uint8)
    header = struct.pack(">4B4I", 0, 0, 8, 4, *images.shape)
    (singa.folder / "a-images").write_bytes(header + images.numpy().tobytes())
    (singa.folder / "a-labels").write_bytes(struct.pack(">4BI", 0, 0, 8, 1, 4) + bytes(4))
    data = ["type=kIdxInput", "store_conf.path=a-images", "store_conf.batchsize=4"]

    config = json.loads((files / "config.json").read_text())["pretrained_cfg"]
    mean, std = (torch.tensor(config[key]).view(3, 1, 1) for key in ["mean", "std"])
    net = timm.create_model(name).eval()
    results = []
    for dtype in [torch.float32, torch.float16, torch.bfloat16]:
        weights = files / "model.safetensors"
        if dtype != torch.float32:
            tensors = {key: value.to(dtype) for key, value in load_file(weights).items()}
            weights = singa.folder / "narrow.safetensors"
            save_file(tensors, weights)
        net.load_state_dict(load_file(weights))
        singa.convert(name, weights, [*SCORES, *(f"layer.data.{each}" for each in data)])
        theirs = net((images / 255 - mean) / std)
        results.append(agree(f"{name}, {dtype}", singa.scores("a-images"), theirs))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "hub", nargs="?", type=Path, help="holds resnet18.a1_in1k and resnet50.a1_in1k"
    )
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    results = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        singa = Singa(arguments.singa.resolve(), Path(folder))
        for name in arguments.only:
            results.append(check_resnet(singa, name, fetch(name, arguments.hub)))
    print("passed" if all(results) else f"FAILED: the limit for logits is {LIMIT}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
