#!/usr/bin/env python3
"""Check that the jobs in examples/pretrained give PyTorch's logits, and the hub's token ids.

It needs torch, timm, transformers and safetensors, and to fetch the files, huggingface_hub.
"""

import argparse
import json
import random
import struct
import subprocess
import sys
import tempfile
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
LIMIT = 1e-3
RESNET_FILES = ["config.json", "model.safetensors"]
MODELS = {
    "resnet18": ("timm/resnet18.a1_in1k", RESNET_FILES),
    "resnet50": ("timm/resnet50.a1_in1k", RESNET_FILES),
    "gpt2": (
        "openai-community/gpt2",
        [*RESNET_FILES, "vocab.json", "merges.txt", "tokenizer.json"],
    ),
}
# With a loss that reads no classes, a model predicts its scores, and not their softmax.
SCORES = ["layer.loss.type=kDummy", "layer.loss.dummy_conf.output=true"]
PROSE = (
    "It's 9:41, and they'd've SAID 'we'RE here'...  \t twice.\r\n\n\n  Naïve façade, 3.14² ½ Ⅷ ٣. "
    "Привет, мир! 你好。こんにちは 안녕 नमस्ते مرحبا 👩‍👩‍👧 🇮🇸 e\u0301\u00a0\u180e\u2028 \x1c\x85 "
    "<|endoftext|> <|endoftext|>x<|endoftext\n"
)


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
    repository, files = MODELS[name]
    if hub is not None:
        return (hub / repository.split("/")[1]).resolve()
    from huggingface_hub import hf_hub_download

    paths = [Path(hf_hub_download(repository, file)) for file in files]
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


def varied_text() -> str:
    """Prose, the manual, and a seeded mix of every character that Unicode 3.2 had."""
    old = unicodedata.ucd_3_2_0
    characters = [chr(c) for c in range(1, 0x30000) if old.category(chr(c)) not in ("Cn", "Cs")]
    characters.remove("\r")  # By itself, it is read as a newline.
    generator = random.Random(0)
    generator.shuffle(characters)
    glue = ["", "", "", " ", "  ", "\n", " \n ", "'s", "'", "a", "7", "\t", "\u3000", "."]
    mix = "".join(each + generator.choice(glue) for each in characters)
    manual = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    return PROSE + manual + mix + "a" * 50_000 + " " * 50_000


def check_tokens(singa: Singa, files: Path, tokenizer: list[str]) -> bool:
    from transformers import AutoTokenizer

    text = varied_text()
    theirs = AutoTokenizer.from_pretrained(files).encode(text, verbose=False)
    (singa.folder / "varied.txt").write_bytes(text.encode())
    # This net only passes its ids on. One window has all but the last, which is a label.
    (singa.folder / "ids.conf").write_text(
        f"""train_steps: 0 neuralnet {{
        layer {{ name: "data" type: kTextInput store_conf {{ path: "varied.txt" batchsize: 1 }}
                 text_conf {{ unit: kBytePairs length: {len(theirs) - 1} }} }}
        layer {{ type: kRMSNorm }}
        layer {{ type: kMSELoss loss_weight: 0.5 }}
        layer {{ type: kMSELoss srclayers: "data" }} }}"""
    )
    singa.run("train", "ids.conf", "--out", "run", "--overwrite", settings=tokenizer)
    same = bool(singa.scores("varied.txt").flatten().tolist() == theirs[:-1])
    print(f"gpt2: {len(theirs)} tokens of {len(text)} characters {'agree' if same else 'DIFFER'}")
    return same


def check_gpt2(singa: Singa, files: Path) -> bool:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = [
        f"layer.data.text_conf.vocab_path={files / 'vocab.json'}",
        f"layer.data.text_conf.merges_path={files / 'merges.txt'}",
    ]
    tokens_agree = check_tokens(singa, files, tokenizer)
    ids = AutoTokenizer.from_pretrained(files).encode(PROSE)[:-1]
    (singa.folder / "input.txt").write_bytes(PROSE.encode())
    length = f"layer.data.text_conf.length={len(ids)}"
    singa.convert("gpt2", files / "model.safetensors", [*SCORES, *tokenizer, length])
    theirs = AutoModelForCausalLM.from_pretrained(files).eval()(torch.tensor([ids])).logits
    return agree("gpt2", singa.scores("input.txt"), theirs) and tokens_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "hub", nargs="?", type=Path, help="holds resnet18.a1_in1k, resnet50.a1_in1k and gpt2"
    )
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    results = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        singa = Singa(arguments.singa.resolve(), Path(folder))
        for name in arguments.only:
            files = fetch(name, arguments.hub)
            passed = (
                check_gpt2(singa, files) if name == "gpt2" else check_resnet(singa, name, files)
            )
            results.append(passed)
    print("passed" if all(results) else f"FAILED: the limit for logits is {LIMIT}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
