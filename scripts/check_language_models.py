#!/usr/bin/env python3
"""Check the hub's language models against transformers and PEFT, in float32.

It compares the logits of each model. For the first, it also compares the tokens and labels of
chats, and the losses of ten steps of LoRA. It needs torch, transformers and peft.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "test" / "fixtures"))
import make_language_fixtures as fixtures  # noqa: E402

LIMIT = 1e-3
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "distilbert/distilgpt2"]
TEXT = "It's 9:41, and they'd said 'we're here'...\n\n  Naïve façade, 3.14². 你好! " + fixtures.TEXT
JOB = f"""train_steps: {fixtures.STEPS} disp_freq: 1 lora_conf {{ rank: 16 alpha: 32 }}
updater {{ type: kAdamW learning_rate {{ base_lr: {fixtures.RATE} }} }}
neuralnet {{
  layer {{ name: "data" type: kTextInput
          store_conf {{ path: "chats.jsonl" batchsize: {fixtures.BATCH} shuffle: false }} }}
  layer {{ type: kPretrained pretrained_conf {{ path: "adapter" }} }}
  layer {{ type: kSoftmaxLoss }} }}"""


def singa(command: Path, folder: Path, *arguments: str) -> str:
    done = subprocess.run([command, *arguments], cwd=folder, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr.decode(errors="replace"))
    return done.stdout.decode()


def agree(what: str, ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    error = float((ours.reshape(theirs.shape) - theirs).abs().max())
    print(f"{what}: {theirs.numel()} values up to {theirs.abs().max():.1f} differ by {error:.1e}")
    return error <= LIMIT


def check_logits(command: Path, folder: Path, name: str, net: torch.nn.Module) -> bool:
    (folder / "text.txt").write_text(TEXT)
    printed = singa(
        command, folder, "predict", f"hf:{name}", "text.txt", "--output=model", "--jsonl"
    )
    ours = json.loads(printed)
    with torch.no_grad():
        theirs = net(torch.tensor([ours["ids"]])).logits
    return agree(f"{name}, logits", torch.tensor(ours["values"]), theirs)


def check_chats(
    command: Path, folder: Path, name: str, tokenizer: hf.PreTrainedTokenizerBase
) -> bool:
    printed = singa(command, folder, "tokenize", f"hf:{name}", "chats.jsonl", "--lines")
    rows = (folder / "chats.jsonl").read_text().splitlines()
    wrong = 0
    for line, row in zip(printed.splitlines(), rows, strict=True):
        ours = json.loads(line)
        ids, labels = fixtures.answer_labels(tokenizer, json.loads(row)["messages"])
        wrong += ours["ids"] != ids or ours["trained"] != [label >= 0 for label in labels]
    print(f"{name}: {wrong} of {len(rows)} chats have other tokens or labels")
    return wrong == 0


def check_training(command: Path, folder: Path, name: str, net: torch.nn.Module) -> bool:
    # The model's own class of tokenizer would rebuild the pipeline, and give other ids.
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(name, "tokenizer.json"))
    published = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.chat_template, tokenizer.eos_token = published.chat_template, published.eos_token
    same_chats = check_chats(command, folder, name, tokenizer)

    config = peft.LoraConfig(
        r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    adapted = peft.get_peft_model(net, config)
    adapted.save_pretrained(folder / "adapter")
    (folder / "job.conf").write_text(JOB)
    singa(command, folder, "train", "job.conf", "--out=run")
    reports = (folder / "run" / "metrics.jsonl").read_text().splitlines()
    ours = torch.tensor([json.loads(line)["loss"] for line in reports])
    rows = (folder / "chats.jsonl").read_text().splitlines()
    theirs = fixtures.lora_losses(adapted, tokenizer, [json.loads(row)["messages"] for row in rows])
    return agree(f"{name}, losses", ours, torch.tensor(theirs)) and same_chats


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--singa", type=Path, default=ROOT / "build" / "bin" / "singa")
    parser.add_argument(
        "--chats", type=Path, default=fixtures.FOLDER / "chats.jsonl", help="JSONL with `messages`"
    )
    arguments = parser.parse_args()
    command = arguments.singa.resolve()
    torch.manual_seed(0)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "chats.jsonl").write_bytes(arguments.chats.read_bytes())
        for name in MODELS:
            net = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
            results.append(check_logits(command, folder, name, net))
            if name == MODELS[0]:
                results.append(check_training(command, folder, name, net))
    print("passed" if all(results) else f"FAILED: the limit is {LIMIT}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
