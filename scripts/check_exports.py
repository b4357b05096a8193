#!/usr/bin/env python3
"""Hold `singa export` to transformers, PEFT and llama.cpp.

Each must cut the first chats of a JSONL file into the ids that singa trains with, and give singa's
greedy answers. It needs torch, transformers, peft, tokenizers and llama.cpp's llama-server.
"""

import argparse
import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
import tokenizers
import torch
import transformers as hf

ROOT = Path(__file__).resolve().parent.parent
Chat = list[dict[str, str]]
Reply = tuple[list[int], str]  # The ids of a prompt, and the answer.


def read_prompts(file: Path, count: int) -> list[Chat]:
    """Return the first chats, each without its last answer."""
    lines = [line for line in file.read_text().split("\n") if line.strip()]
    if len(lines) < count:
        sys.exit(f"{file}: it has {len(lines)} chats, and {count} are needed")
    chats = [json.loads(line)["messages"] for line in lines[:count]]
    return [chat[:-1] if chat[-1]["role"] == "assistant" else chat for chat in chats]


def run_singa(options: argparse.Namespace, *arguments: object) -> list[dict[str, Any]]:
    command = [options.singa, *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def singa_replies(options: argparse.Namespace, chats: list[Chat], folder: Path) -> list[Reply]:
    """Take the ids from the export's tokenizer.json, which check_tokenizers.py holds singa to."""
    file = folder.parent / "prompts.jsonl"
    file.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    rows = run_singa(
        options, "generate", options.model, "--prompts", file, "--length", options.length
    )
    template = hf.AutoTokenizer.from_pretrained(folder)
    plain = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    replies = []
    for chat, row in zip(chats, rows, strict=True):
        text = template.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        replies.append((plain.encode(text, add_special_tokens=False).ids, row["text"]))
    return replies


def torch_replies(
    net: torch.nn.Module, folder: Path, chats: list[Chat], length: int
) -> Iterator[Reply]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    config = hf.GenerationConfig.from_pretrained(folder, max_new_tokens=length)
    ends = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
    for chat in chats:
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        prompt = inputs["input_ids"][0].tolist()
        ids = net.generate(**inputs, generation_config=config, do_sample=False)[0].tolist()
        yield prompt, tokenizer.decode(ids[len(prompt) : -1 if ids[-1] in ends else None])


def load_adapted(folder: Path) -> torch.nn.Module:
    config = peft.PeftConfig.from_pretrained(folder)
    base = hf.AutoModelForCausalLM.from_pretrained(
        config.base_model_name_or_path, revision=config.revision, dtype=torch.float32
    )
    return peft.PeftModel.from_pretrained(base, folder)


def ask(address: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address, data, timeout=600) as response:
        return dict(json.load(response))


@contextlib.contextmanager
def llama_server(program: str, file: Path) -> Iterator[str]:
    """Serve the file on loopback, and yield the address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [program, "--model", str(file), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--jinja", "--reasoning-format", "none", "--parallel", "1"]
    log = file.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    ask(f"{address}/health")
                    break
                time.sleep(0.1)
            else:
                sys.exit(log.read_text(errors="replace"))
            yield address
        finally:
            server.terminate()


def llama_replies(options: argparse.Namespace, file: Path, chats: list[Chat]) -> Iterator[Reply]:
    # A sentencepiece decoder drops the space that starts a text, and llama-server leaves it.
    plain = tokenizers.Tokenizer.from_file(str(file.parent / "hf/tokenizer.json"))
    dropped = " " if plain.decoder.decode(["▁a"]) == "a" else ""
    with llama_server(options.llama_server, file) as address:
        for chat in chats:
            text = ask(f"{address}/apply-template", {"messages": chat})["prompt"]
            prompt = ask(f"{address}/tokenize", {"content": text, "add_special": True})["tokens"]
            request = {"messages": chat, "temperature": 0, "max_tokens": options.length}
            choice = ask(f"{address}/v1/chat/completions", request)["choices"][0]
            yield prompt, choice["message"]["content"].removeprefix(dropped)


def agrees(name: str, replies: list[Reply], expected: list[Reply]) -> bool:
    pairs = list(zip(replies, expected, strict=True))
    for number, (got, wanted) in enumerate(pairs, 1):
        for part, own, singas in zip(("prompt", "answer"), got, wanted, strict=True):
            if own != singas:
                print(f"  {part} {number}: {own!r}, and singa has {singas!r}")
    prompts, answers = (sum(got[part] == wanted[part] for got, wanted in pairs) for part in (0, 1))
    print(f"{name}: {prompts} prompts and {answers} answers of {len(pairs)} are singa's")
    return replies == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with a chat template")
    parser.add_argument("chats", type=Path, help='JSONL with "messages"')
    parser.add_argument("--singa", default=str(ROOT / "build/bin/singa"))
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--formats", default="hf,peft,gguf", help="gguf:q8_0 also names a dtype")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--length", type=int, default=100)
    options = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    chats = read_prompts(options.chats, options.count)
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:

        def export(name: str) -> Path:
            kind, _, dtype = name.partition(":")
            result = Path(scratch) / name.replace(":", "-")
            narrowing = ["--dtype", dtype] if dtype else []
            run_singa(options, "export", options.model, "--format", kind, *narrowing, "-o", result)
            return result

        folder = export("hf")
        expected = singa_replies(options, chats, folder)
        for name in options.formats.split(","):
            result = folder if name == "hf" else export(name)
            if name.startswith("gguf"):
                replies = llama_replies(options, result, chats)
            elif name.startswith("peft"):
                replies = torch_replies(load_adapted(result), result, chats, options.length)
            else:
                net = hf.AutoModelForCausalLM.from_pretrained(result)
                replies = torch_replies(net, result, chats, options.length)
            verdicts.append(agrees(name, list(replies), expected))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
