#!/usr/bin/env python3
"""Time one PyTorch training step (forward, backward, update) on the reference workloads.

This file defines the workloads: a singa benchmark job of the same name has the same layers,
parameter count, batch and updater. The peer's figure is its best mode, not its default.
Prints one JSON line per workload and mode.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from torch_timing import Timer, compile_mode, set_fastest_defaults

VOCAB = 65


def conv_bn(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    """relu(body(x) + x), with a 1x1 projection on the shortcut where the shape changes."""

    def __init__(self, body: nn.Module, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = body
        same = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if same else conv_bn(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.shortcut(x), inplace=True)


class CharLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCAB, 64)
        self.lstm = nn.LSTM(64, 256, num_layers=2, batch_first=True)
        self.head = nn.Linear(256, VOCAB)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(tokens))[0]).flatten(0, 1)


class GptBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(vocab, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(GptBlock(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocab, bias=False)
        nn.init.normal_(self.token.weight, std=0.02)
        nn.init.normal_(self.position.weight, std=0.02)
        self.head.weight = self.token.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.blocks(self.token(tokens) + self.position.weight)
        return self.head(self.norm(x)).flatten(0, 1)


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 256),
        nn.ReLU(True),
        nn.Linear(256, 128),
        nn.ReLU(True),
        nn.Linear(128, 100),
        nn.ReLU(True),
        nn.Linear(100, 10),
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        conv_bn(1, 32, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        conv_bn(32, 64, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(True),
        nn.Dropout(0.25),
        nn.Linear(128, 10),
    )


def cifar_lrn() -> nn.Module:
    def norm() -> nn.Module:
        return nn.LocalResponseNorm(3, alpha=5e-5, beta=0.75)

    return nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.MaxPool2d(3, 2),
        nn.ReLU(),
        norm(),
        nn.Conv2d(32, 32, 5, padding=2),
        nn.ReLU(),
        nn.AvgPool2d(3, 2),
        norm(),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.AvgPool2d(3, 2),
        nn.Flatten(),
        nn.Linear(64 * 3 * 3, 10),
    )


def resnet20() -> nn.Module:
    layers: list[nn.Module] = [conv_bn(3, 16, 3), nn.ReLU(True)]
    inputs = 16
    for width, first_stride in ((16, 1), (32, 2), (64, 2)):
        for stride in (first_stride, 1, 1):
            body = nn.Sequential(
                conv_bn(inputs, width, 3, stride), nn.ReLU(True), conv_bn(width, width, 3)
            )
            layers.append(Residual(body, inputs, width, stride))
            inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def resnet50() -> nn.Module:
    layers: list[nn.Module] = [conv_bn(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in [first_stride] + [1] * (blocks - 1):
            body = nn.Sequential(
                conv_bn(inputs, width, 1),
                nn.ReLU(True),
                conv_bn(width, width, 3, stride),
                nn.ReLU(True),
                conv_bn(width, 4 * width, 1),
            )
            layers.append(Residual(body, inputs, 4 * width, stride))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))


def depthwise() -> nn.Module:
    layers: list[nn.Module] = [conv_bn(3, 32, 3, 2), nn.ReLU(True)]
    inputs = 32
    for width, stride in ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)):
        layers += [conv_bn(inputs, inputs, 3, stride, groups=inputs), nn.ReLU(True)]
        layers += [conv_bn(inputs, width, 1), nn.ReLU(True)]
        inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100))


def odd() -> nn.Module:
    def unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(conv_bn(inputs, outputs, kernel, stride), nn.ReLU(True))

    return nn.Sequential(
        unit(3, 13, 5),
        unit(13, 27, 3),
        nn.MaxPool2d(3, 2),
        unit(27, 45, 3),
        unit(45, 75, 3, 2),
        unit(75, 51, 1),
        nn.Flatten(),
        nn.Linear(51 * 11 * 10, 131),
        nn.ReLU(True),
        nn.Linear(131, 11),
    )


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    classes: int
    tokens: bool = False  # token input, trained with AdamW; otherwise SGD with momentum


WORKLOADS = {
    "mlp": Workload(mlp, (64, 784), 10),
    "cnn": Workload(cnn, (128, 1, 28, 28), 10),
    "cifar_lrn": Workload(cifar_lrn, (100, 3, 32, 32), 10),
    "resnet20": Workload(resnet20, (128, 3, 32, 32), 10),
    "lstm": Workload(CharLstm, (32, 64), VOCAB, tokens=True),
    "gpt": Workload(lambda: Gpt(VOCAB, 64, 128, 4, 4), (12, 64), VOCAB, tokens=True),
    "depthwise": Workload(depthwise, (32, 3, 96, 96), 100),
    "odd": Workload(odd, (37, 3, 45, 39), 11),
    # Sized for a GPU.
    "resnet50": Workload(resnet50, (256, 3, 224, 224), 1000),
    "gpt2": Workload(lambda: Gpt(50304, 1024, 768, 12, 12), (16, 1024), 50304, tokens=True),
}
MODES = ("eager", "channels_last", "compile")


def measure(name: str, mode: str, args: argparse.Namespace) -> dict[str, object]:
    device, bf16 = args.device, args.bf16
    load = WORKLOADS[name]
    processes = distributed.get_world_size() if distributed.is_initialized() else 1
    shape = ((args.batch or load.shape[0]) // processes, *load.shape[1:])
    torch.manual_seed(0)
    net = load.build().to(device)
    if load.tokens:
        x = torch.randint(load.classes, shape, device=device)
        y = torch.randint(load.classes, (x.numel(),), device=device)
        updater: torch.optim.Optimizer = torch.optim.AdamW(net.parameters(), 1e-5, fused=True)
    else:
        x = torch.randn(shape, device=device)
        y = torch.randint(load.classes, shape[:1], device=device)
        updater = torch.optim.SGD(net.parameters(), 1e-5, 0.9, weight_decay=5e-4, fused=True)
    if mode != "eager" and x.dim() == 4:
        net = net.to(memory_format=torch.channels_last)
        x = x.contiguous(memory_format=torch.channels_last)
    if processes > 1:
        # Its fastest settings. Batch norm is per process, as SyncBatchNorm needs a GPU.
        net = nn.parallel.DistributedDataParallel(
            net, broadcast_buffers=False, gradient_as_bucket_view=True, static_graph=True
        )

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            return F.cross_entropy(net(x), y)

    if mode == "compile":
        loss = torch.compile(loss, mode=compile_mode(device))

    def step() -> None:
        updater.zero_grad()
        loss(x, y).backward()
        updater.step()

    return {
        "workload": name,
        "mode": mode,
        "params": sum(p.numel() for p in net.parameters()),
        "processes": processes,
    } | Timer(device, args.seconds, warm_ups=3, least=5).measure(step)


def measure_all(args: argparse.Namespace, rank: int = 0) -> None:
    set_fastest_defaults(args.device)
    for name in args.workloads:
        for mode in args.modes:
            if mode == "channels_last" and len(WORKLOADS[name].shape) != 4:
                continue
            result = measure(name, mode, args)
            if rank == 0:
                print(json.dumps(result), flush=True)


def measure_in_group(rank: int, args: argparse.Namespace, folder: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=args.processes
    )
    measure_all(args, rank)
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--batch", type=int, default=0, help="instead of the workload's own")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--processes", type=int, default=1, help="share the batch, by DDP on Gloo")
    args = parser.parse_args()
    if args.processes == 1:
        measure_all(args)
        return
    if args.device != "cpu" or args.processes < 1:
        parser.error("--processes needs a positive number, and the CPU")
    for name in args.workloads:
        if (batch := args.batch or WORKLOADS[name].shape[0]) % args.processes:
            parser.error(
                f"{args.processes} processes cannot share {name}'s batch of {batch} evenly"
            )
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(
            measure_in_group, (args, folder), args.processes, start_method="fork"
        )


if __name__ == "__main__":
    main()
