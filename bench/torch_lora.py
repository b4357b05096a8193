#!/usr/bin/env python3
"""Time PyTorch's step of LoRA on SmolLM2-135M in bf16. It prints a JSON object.

The model is built from its sizes with random weights, so nothing is downloaded.
"""

import argparse
import json
import statistics
import time

import torch
from torch_models import smollm2_lora

MODES = {"eager": None, "compile": "default", "graphs": "reduce-overhead"}
BURST = 5  # Steps between two looks at the clock.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=MODES, default="graphs")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    net = smollm2_lora().to(args.device).train()
    tokens = torch.randint(30000, (args.batch, args.length), device=args.device)
    trained = [each for each in net.parameters() if each.requires_grad]
    updater = torch.optim.AdamW(trained, 1e-5, fused=True)
    run = net if args.mode == "eager" else torch.compile(net, mode=MODES[args.mode])

    def burst_seconds() -> float:
        start = time.perf_counter()
        for _ in range(BURST):
            torch.compiler.cudagraph_mark_step_begin()
            updater.zero_grad()
            with torch.autocast(args.device, torch.bfloat16):
                loss = run(input_ids=tokens, labels=tokens).loss
            loss.backward()
            updater.step()
        torch.get_device_module(args.device).synchronize()
        return time.perf_counter() - start

    warm_up = burst_seconds()
    times = [burst_seconds()]
    while sum(times) < args.seconds:
        times.append(burst_seconds())
    result = {
        "mode": args.mode,
        "ms_per_step": round(1e3 * statistics.median(times) / BURST, 2),
        "warm_up_s": round(warm_up, 1),
        "trained_params": sum(each.numel() for each in trained),
        "torch": torch.__version__,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
