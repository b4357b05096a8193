#!/usr/bin/env python3
"""Time one PyTorch training step on the models that people fine-tune, at their real sizes.

The models are built from their configurations with random weights, so nothing is downloaded. A
singa benchmark job of the same name has the same layers, trained parameters, batch and updater.
Needs torch, transformers and peft. Prints one JSON line per workload and mode.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass

import peft
import torch
import transformers as hf
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode
from torch_timing import Timer, compile_mode, set_fastest_defaults

Batch = dict[str, Tensor]


def smollm2() -> nn.Module:
    config = hf.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        use_cache=False,
    )
    return hf.LlamaForCausalLM(config)


def smollm2_lora() -> nn.Module:
    return peft.get_peft_model(smollm2(), peft.LoraConfig(r=16, target_modules="all-linear"))


def gpt2_small() -> nn.Module:
    return hf.GPT2LMHeadModel(
        hf.GPT2Config(use_cache=False, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    )


def minilm() -> nn.Module:
    config = hf.BertConfig(
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=6,
        num_attention_heads=12,
        num_labels=10,
    )
    return hf.BertForSequenceClassification(config)


def vit_small() -> nn.Module:
    config = hf.ViTConfig(
        hidden_size=384, intermediate_size=1536, num_attention_heads=6, num_labels=10
    )
    return hf.ViTForImageClassification(config)


def convnext_atto() -> nn.Module:
    config = hf.ConvNextConfig(hidden_sizes=[40, 80, 160, 320], depths=[2, 2, 6, 2], num_labels=10)
    return hf.ConvNextForImageClassification(config)


def mobilenet_v2() -> nn.Module:
    return hf.MobileNetV2ForImageClassification(
        hf.MobileNetV2Config(tf_padding=False, num_labels=10)
    )


def resnet18() -> nn.Module:
    config = hf.ResNetConfig(
        layer_type="basic", hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, num_labels=10
    )
    return hf.ResNetForImageClassification(config)


class UNet(nn.Module):
    """Three levels down by max pooling, and up by transposed convolutions; 4 classes a pixel."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128)
        self.down = nn.ModuleList(map(self.double, (3, *widths), widths))
        narrow = widths[-2::-1]
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in narrow)
        self.merge = nn.ModuleList(self.double(2 * n, n) for n in narrow)
        self.head = nn.Conv2d(16, 4, 1)

    @staticmethod
    def double(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for n in (inputs, outputs):
            layers += [nn.Conv2d(n, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
            layers.append(nn.ReLU(True))
        return nn.Sequential(*layers)

    def scores(self, x: Tensor) -> Tensor:
        skips = []
        for level, block in enumerate(self.down):
            x = block(F.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = merge(torch.cat([skip, up(x)], 1))
        return self.head(x)

    def forward(self, pixel_values: Tensor, labels: Tensor) -> Batch:
        return {"loss": F.cross_entropy(self.scores(pixel_values), labels)}


def text(batch: int, length: int, classes: int = 0) -> Batch:
    """Without classes, each token's label is the next."""
    tokens = torch.randint(30000, (batch, length))
    return {"input_ids": tokens, "labels": torch.randint(classes, (batch,)) if classes else tokens}


def images(batch: int, side: int, per_pixel: bool = False) -> Batch:
    labels = torch.randint(4, (batch, side, side) if per_pixel else (batch,))
    return {"pixel_values": torch.randn(batch, 3, side, side), "labels": labels}


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    batch: Callable[[int], Batch]
    size: int  # The batch on a CPU.


WORKLOADS = {
    "smollm2_lora": Workload(smollm2_lora, lambda n: text(n, 256), 2),
    "smollm2": Workload(smollm2, lambda n: text(n, 256), 2),
    "gpt2_small": Workload(gpt2_small, lambda n: text(n, 512), 1),
    "minilm": Workload(minilm, lambda n: text(n, 64, 10), 32),
    "vit_small": Workload(vit_small, lambda n: images(n, 224), 8),
    "convnext_atto": Workload(convnext_atto, lambda n: images(n, 224), 16),
    "mobilenet_v2": Workload(mobilenet_v2, lambda n: images(n, 224), 16),
    "resnet18": Workload(resnet18, lambda n: images(n, 224), 16),
    "unet": Workload(UNet, lambda n: images(n, 128, per_pixel=True), 8),
}
MODES = ("eager", "channels_last", "compile")


def measure(name: str, mode: str, args: argparse.Namespace) -> dict[str, object] | None:
    load = WORKLOADS[name]
    torch.manual_seed(0)
    batch = {key: x.to(args.device) for key, x in load.batch(args.batch or load.size).items()}
    if mode == "channels_last" and "pixel_values" not in batch:
        return None
    net = load.build().to(args.device).train()
    if mode != "eager" and "pixel_values" in batch:
        net = net.to(memory_format=torch.channels_last)
        batch["pixel_values"] = batch["pixel_values"].contiguous(memory_format=torch.channels_last)
    trained = [p for p in net.parameters() if p.requires_grad]
    updater = torch.optim.AdamW(trained, 1e-5, fused=True)
    run = torch.compile(net, mode=compile_mode(args.device)) if mode == "compile" else net

    def step() -> None:
        updater.zero_grad()
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16):
            loss = run(**batch)["loss"]
        loss.backward()
        updater.step()

    if args.flops:
        with FlopCounterMode(display=False) as counter:
            step()
        return {"workload": name, "gflop": round(counter.get_total_flops() / 1e9, 1)}
    return {
        "workload": name,
        "mode": mode,
        "params": sum(p.numel() for p in net.parameters()),
        "trained_params": sum(p.numel() for p in trained),
    } | Timer(args.device, args.seconds, warm_ups=2, least=3).measure(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, help="instead of the workload's own")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--flops", action="store_true", help="count a step's products instead")
    parser.add_argument("--seconds", type=float, default=3)
    args = parser.parse_args()
    set_fastest_defaults(args.device)
    for name in args.workloads:
        for mode in args.modes:
            if result := measure(name, mode, args):
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
