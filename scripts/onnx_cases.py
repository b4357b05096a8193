"""The jobs and PyTorch nets of check_onnx.py, which between them have every layer's options."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


def reals(shape: list[int], name: str = "data", more: str = "") -> str:
    return (
        f'layer {{ name: "{name}" type: kRandomInput store_conf {{ batchsize: 4 shape: {shape} '
        f"{more} }} random_conf {{ values: kReals low: -1 num_classes: 3 num_samples: 16 }} }}"
    )


def job(*parts: str, net: str = "") -> str:
    """A part is a whole layer or its fields. The rate is high, to take biases away from 0."""
    layers = [part if part.startswith("layer {") else f"layer {{ {part} }}" for part in parts]
    return (
        f"updater {{ learning_rate {{ base_lr: 0.3 }} }} neuralnet {{ {net} {' '.join(layers)} }}"
    )


HEAD = (
    'name: "head" type: kInnerProduct innerproduct_conf { num_output: 3 }',
    "type: kSoftmaxLoss",
)
IMAGES = reals([4, 9, 8], more="mean_value: [1, 0, -1, 0.5] std_value: 2")
SEQUENCES = reals([5, 6])
TOKENS = (
    'layer { name: "data" type: kRandomInput store_conf { batchsize: 4 shape: 5 } '
    "random_conf { values: kTokens num_classes: 7 num_samples: 16 } }"
)
DENSE = "type: kDense innerproduct_conf { num_output: 6 }"

ON_IMAGES = {
    "convolution": "type: kConvolution convolution_conf { num_filters: 6 groups: 2 kernel_y: 2 "
    "kernel_x: 3 pad_x: 2 stride_y: 2 dilation_x: 2 }",
    "batch_norm": "type: kBatchNorm batchnorm_conf { epsilon: 0.01 momentum: 0.5 }",
    "lrn": "type: kLRN lrn_conf { local_size: 3 alpha: 2 beta: 0.6 knorm: 1.5 }",
    "lrn_constant": "type: kLRN lrn_conf { alpha: 0 knorm: 2 }",
    "crop": "type: kImagePreprocess rgbimage_conf { cropsize: 6 scale: 0.5 mirror: true }",
    "global_max": "type: kPooling pooling_conf { global: true }",
    "global_average": "type: kPooling pooling_conf { global: true pool: AVG }",
    "softmax": "type: kSoftmax",
    "dense_transposed": "type: kDense innerproduct_conf { num_output: 3 transpose: true }",
    "product": "type: kInnerProduct innerproduct_conf { num_output: 5 transpose: true "
    "bias_term: false }",
} | {
    f"pooling_{name}_{index}": f"type: kPooling pooling_conf {{ pool: {method} {window} }}"
    for index, window in enumerate(
        [
            "kernel: 3 pad: 1",
            "kernel: 2 ceil_mode: true",
            "kernel: 3 pad: 1 stride_y: 3 ceil_mode: true",
            "kernel: 2 pad: 1 ceil_mode: true",
            "kernel_y: 4 kernel_x: 3 pad: 1 ceil_mode: true",
        ]
    )
    for name, method in {"max": "MAX", "mean": "AVG", "inner": "AVG count_padding: false"}.items()
}

ON_SEQUENCES = {
    "leaky": "type: kLeakyReLU",
    "relu_slope": "type: kReLU relu_conf { negative_slope: 0.2 }",
    "stanh": "type: kSTanh",
    "tanh": "type: kTanh",
    "silu": "type: kSiLU",
    "hard_swish": "type: kHardSwish",
    "relu6": "type: kReLU6",
    "hard_sigmoid": "type: kHardSigmoid",
    "gelu": "type: kGELU",
    "rms_norm": "type: kRMSNorm norm_conf { epsilon: 0.1 }",
    "layer_norm": "type: kLayerNorm norm_conf { bias_term: false }",
    "positions": "type: kPositionEmbedding embedding_conf { max_length: 9 }",
    "softmax_per_position": "type: kSoftmax softmax_conf { per_position: true }",
    "grey_convolution": "type: kConvolution convolution_conf { num_filters: 2 dilation: 2 }",
    "grey_pooling": "type: kPooling",
}

PADDABLE = {
    "attention": "type: kAttention attention_conf { num_heads: 2 }",
    "causal_attention": "type: kAttention attention_conf { num_heads: 3 causal: true "
    "transpose: true bias_term: false }",
    "relu_rnn": "type: kRNN recurrent_conf { hidden_size: 4 relu: true bidirectional: true }",
} | {
    f"{kind}_{name}": f"type: k{kind} recurrent_conf {{ hidden_size: 4 {options} }}"
    for kind in ("LSTM", "GRU", "RNN")
    for name, options in {
        "carried": "bias_term: false carry_state: true",
        "stacked": "num_layers: 2 bidirectional: true dropout_ratio: 0.1",
        "last": "num_layers: 2 bidirectional: true last_state: true",
    }.items()
}

LAYER_JOBS = (
    {name: job(IMAGES, layer, *HEAD) for name, layer in ON_IMAGES.items()}
    | {name: job(SEQUENCES, DENSE, each, *HEAD) for name, each in (ON_SEQUENCES | PADDABLE).items()}
    | {
        "statistics": job(
            reals([1, 2, 2], more='mean_file: "four.txt" std_file: "four.txt"'), *HEAD
        ),
        "flat_norms": job(SEQUENCES, "type: kFlatten", "type: kBatchNorm", "type: kLRN", *HEAD),
        "parts": job(
            IMAGES,
            'name: "cut" type: kSlice slice_conf { slice_dim: 1 size: [1, 3] }',
            'name: "gate" type: kSigmoid srclayers: "cut:0"',
            'name: "gated" type: kMultiply srclayers: ["cut:1", "gate"]',
            'name: "sum" type: kAdd srclayers: ["gated", "cut:1", "gate"]',
            'name: "halves" type: kSlice slice_conf { slice_dim: 3 num_slices: 2 }',
            'type: kConcate srclayers: ["halves:1", "halves:0"] concate_conf { concate_dim: 2 }',
            "type: kReshape reshape_conf { shape: [-1, 6] }",
            *HEAD,
        ),
        "ranks": job(SEQUENCES, "type: kReLU", "type: kArgSort argsort_conf { topk: 25 }", *HEAD),
        "one_hot": job(TOKENS, "type: kOneHot", "type: kDense", "type: kSoftmaxLoss"),
        "gaussian_rbm": job(
            reals([6], more="has_label: false"),
            "type: kRBMVis",
            "type: kRBMHid rbm_conf { hdim: 4 gaussian: true }",
        ),
    }
    | {
        f"unrolled_{name}": job(
            TOKENS,
            f"{first} unroll_len: 5 unroll_conn_type: kUnrollOneToAll",
            f"type: kGRUCell unroll_len: 5 gru_conf {{ dim_hidden: 5 {options} }}",
            "type: kConcate concate_conf { concate_dim: 1 } unroll_conn_type: kUnrollOneToAll",
            "type: kReshape reshape_conf { shape: [5, 5] }",
            "type: kDense",
            "type: kSoftmaxLoss",
        )
        for name, first, options in [
            ("one_hot", "type: kOneHot", "bias_term: false"),
            ("embedding", "type: kEmbedding embedding_conf { feature_dim: 3 }", ""),
        ]
    }
)


@dataclass
class Paired:
    """A net whose layer has a second input for its padding, and the same net with one input."""

    two_inputs: str
    one_input: str
    marks: list[list[int]]


def paired(layer: str, marks: list[list[int]]) -> Paired:
    width = len(marks[0])
    padded = f'name: "padded" srclayers: ["data", "marks"] {layer}'
    random_marks = (
        f'layer {{ name: "marks" type: kRandomInput store_conf {{ batchsize: 4 shape: {width} '
        "has_label: false } random_conf { values: kIntegers high: 5 num_samples: 16 } }"
    )
    sliced = (
        reals([30 + width], name="both"),
        f'name: "cut" type: kSlice slice_conf {{ slice_dim: 1 size: [30, {width}] }}',
        'name: "data" type: kReshape srclayers: "cut:0" reshape_conf { shape: [5, 6] }',
        'name: "marks" type: kFlatten srclayers: "cut:1"',
    )
    return Paired(job(SEQUENCES, random_marks, padded, *HEAD), job(*sliced, padded, *HEAD), marks)


PAIRED_JOBS = {
    f"{name}_{kind}": paired(layer, marks)
    for name, layer in PADDABLE.items()
    for kind, marks in {
        "lengths": [[0], [5], [1], [3], [2]],
        "mask": [[0] * 5, [1] * 5, [1, 1, 0, 0, 0], [0, 0, 7, 1, 1], [0, 2, 0, 1, 0]],
    }.items()
}


class Wired(nn.Module):
    """Modules, and a function that connects them."""

    def __init__(self, wiring: Callable[..., torch.Tensor], *parts: nn.Module) -> None:
        super().__init__()
        self.wiring = wiring
        self.parts = nn.ModuleList(parts)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.wiring(x, *self.parts)


def unit(inputs: int, outputs: int, stride: int = 1, groups: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=1))


def plain_cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(8, 8, 2, padding="same"),
        nn.LeakyReLU(0.1),
        nn.AvgPool2d(3, 2, 1),
        Wired(lambda x: x.view(x.size(0), -1)),
        nn.Linear(128, 10),
    )


def residual_cnn() -> nn.Module:
    return nn.Sequential(
        Wired(lambda x: (x - torch.tensor([0.5, 0.4, 0.3]).view(1, 3, 1, 1)) / 0.25),
        unit(3, 8),
        nn.ReLU(),
        Wired(lambda x, a, b: (x + b(a(x).relu())).relu(), unit(8, 8), unit(8, 8)),
        Wired(lambda x, a, b: (a(x) + b(x)).relu(), unit(8, 16, 2), nn.Conv2d(8, 16, 1, 2)),
        nn.BatchNorm2d(16, momentum=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 10),
    )


def mobile_cnn() -> nn.Module:
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 8, 1), nn.Hardsigmoid())
    return nn.Sequential(
        unit(3, 8),
        Wired(lambda x: x * 4),
        nn.ReLU6(),
        unit(8, 8, groups=8),
        nn.SiLU(),
        Wired(lambda x, a: torch.cat([x * a(x), x], 1), gate),
        Wired(lambda x: x.mean([2, 3])),
        nn.Dropout(),
        nn.Linear(16, 10),
    )


def cnn_1d() -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(2, 4, 3, dilation=2),
        nn.Tanh(),
        nn.BatchNorm1d(4, momentum=1),
        nn.MaxPool1d(2),
        nn.Flatten(),
        nn.Linear(32, 10),
        nn.LogSoftmax(1),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(6, 16),
        nn.GELU(),
        nn.LayerNorm(16),
        nn.Flatten(),
        nn.Linear(64, 16, bias=False),
        nn.BatchNorm1d(16, momentum=1),
        nn.GELU("tanh"),
        nn.Linear(16, 3),
    )


TORCH_NETS: dict[str, tuple[Callable[[], nn.Module], list[int]]] = {
    "plain_cnn": (plain_cnn, [3, 16, 16]),
    "residual_cnn": (residual_cnn, [3, 16, 16]),
    "mobile_cnn": (mobile_cnn, [3, 8, 8]),
    "cnn_1d": (cnn_1d, [2, 20]),
    "mlp": (mlp, [4, 6]),
}
