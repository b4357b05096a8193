#!/usr/bin/env python3
"""One epoch of LoRA on chats, as an expert would write it for PyTorch. It prints a JSON object.

Batches are of chats of about one length, and the head runs only on the answers' tokens.
"""

import argparse
import json
import random
import resource
import time
from dataclasses import dataclass
from pathlib import Path

import peft
import torch
import transformers as hf
from torch.nn.utils.rnn import pad_sequence

BATCH, RATE = 8, 1e-3


@dataclass
class Row:
    prompt: list[int]
    answer: list[int]


def read_rows(tokenizer: hf.PreTrainedTokenizerBase, path: Path) -> list[Row]:
    rows = []
    for line in path.read_text().splitlines():
        *turns, last = json.loads(line)["messages"]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        texts = [prompt, last["content"] + tokenizer.eos_token]
        rows.append(Row(*tokenizer(texts, add_special_tokens=False).input_ids))
    return rows


def summed_loss(model: hf.PreTrainedModel, rows: list[Row]) -> torch.Tensor:
    def padded(lists: list[list[int]], value: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(each) for each in lists], True, value)

    ids = padded([(row.prompt + row.answer)[:-1] for row in rows], 0)
    labels = padded([[-1] * (len(row.prompt) - 1) + row.answer for row in rows], -1)
    features = model.base_model(input_ids=ids, use_cache=False).last_hidden_state
    scores = model.lm_head(features[labels >= 0])
    return torch.nn.functional.cross_entropy(scores, labels[labels >= 0], reduction="sum")


def train(model: hf.PreTrainedModel, rows: list[Row]) -> None:
    rows = sorted(random.sample(rows, len(rows)), key=lambda row: len(row.prompt + row.answer))
    batches = [rows[first : first + BATCH] for first in range(0, len(rows), BATCH)]
    trained = [each for each in model.parameters() if each.requires_grad]
    updater = torch.optim.AdamW(trained, RATE, fused=True)
    schedule = hf.get_linear_schedule_with_warmup(updater, len(batches) // 10, len(batches))
    model.train()
    for batch in random.sample(batches, len(batches)):
        updater.zero_grad()
        (summed_loss(model, batch) / sum(len(row.answer) for row in batch)).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        updater.step()
        schedule.step()
    model.eval()


def is_greedy_answer(model: hf.PreTrainedModel, row: Row) -> bool:
    """Greedy decoding gives the answer exactly if each of its tokens is the likeliest."""
    scores = model(torch.tensor([(row.prompt + row.answer)[:-1]])).logits[0, len(row.prompt) - 1 :]
    return bool(scores.argmax(-1).tolist() == row.answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    tokenizer = hf.AutoTokenizer.from_pretrained(arguments.model)
    model = hf.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    rows, test = (read_rows(tokenizer, path) for path in (arguments.train, arguments.test))
    start = time.perf_counter()
    train(model, rows)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with torch.no_grad():
        loss = sum(summed_loss(model, [row]).item() for row in test)
        right = sum(is_greedy_answer(model, row) for row in test)
    scores = {"loss": loss / sum(len(row.answer) for row in test), "exact_match": right / len(test)}
    print(json.dumps({"seconds": seconds, "peak_mib": peak} | scores))


if __name__ == "__main__":
    main()
