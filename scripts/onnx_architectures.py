"""The architectures of check_architectures.py, with random weights and mostly at small sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision.models as vision
import transformers
from torch import nn
from torch.nn import functional

VOCABULARY = 100
Inputs = dict[str, torch.Tensor]


@dataclass
class Architecture:
    """`inputs` gives random ones for a batch size and, if that is free, a length."""

    make: Callable[[], nn.Module]
    inputs: Callable[[int, int], Inputs]
    free_length: bool = False


def images(side: int, channels_last: bool = False) -> Callable[[int, int], Inputs]:
    shape = (side, side, 3) if channels_last else (3, side, side)
    return lambda batch, _: {"x": torch.randn(batch, *shape)}


def sequences(batch: int, length: int) -> Inputs:
    return {"x": torch.randn(batch, length, 16)}


def tokens(batch: int, length: int) -> Inputs:
    lengths = torch.randint(2, length + 1, [batch, 1])
    return {
        "input_ids": torch.randint(VOCABULARY, [batch, length]),
        "attention_mask": (torch.arange(length) < lengths).long(),
    }


class OfImages(nn.Module):
    """A model of transformers, or one that gives a dictionary."""

    def __init__(self, model: nn.Module, output: str) -> None:
        super().__init__()
        self.model = model
        self.result = output

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[self.result]


class OfTokens(OfImages):
    def forward(  # type: ignore[override]
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor
    ) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[self.result]


def text_model(name: str, output: str = "logits", **settings: Any) -> Architecture:  # noqa: ANN401
    def make() -> nn.Module:
        kind = getattr(transformers, name)
        config = kind.config_class(vocab_size=VOCABULARY, use_cache=False, **settings)
        return OfTokens(kind(config), output)

    return Architecture(make, tokens, free_length=True)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self.block(a, b) for a, b in [(3, 8), (8, 16), (16, 32)])
        self.transposed = nn.ConvTranspose2d(32, 16, 2, 2)
        self.up = nn.ModuleList([self.block(32, 16), self.block(24, 8)])
        self.head = nn.Conv2d(8, 3, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first = self.down[0](x)
        second = self.down[1](functional.max_pool2d(first, 2))
        y = self.transposed(self.down[2](functional.max_pool2d(second, 2)))
        y = self.up[0](torch.cat([y, second], 1))
        y = functional.interpolate(y, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([y, first], 1)))


class Recurrent(nn.Module):
    def __init__(self, kind: type[nn.RNNBase], bidirectional: bool) -> None:
        super().__init__()
        self.rnn = kind(16, 24, num_layers=2, batch_first=True, bidirectional=bidirectional)
        self.head = nn.Linear(48 if bidirectional else 24, 5)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.rnn(x)[0][:, -1])


class Encoder(nn.Module):
    """PyTorch's own attention puts the batch on the second axis."""

    def __init__(self) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.encoder(x).mean(1)


def style_transfer() -> nn.Module:
    return nn.Sequential(
        nn.ReflectionPad2d(2),
        nn.Conv2d(3, 8, 5, 2),
        nn.InstanceNorm2d(8, affine=True),
        nn.PReLU(8),
        nn.Conv2d(8, 16, 3, padding=1),
        nn.GroupNorm(4, 16),
        nn.Mish(),
        nn.PixelShuffle(2),
        nn.Upsample(scale_factor=1.5, mode="bicubic"),
        nn.Conv2d(4, 3, 3),
        nn.ELU(),
    )


def of_images(make: Callable[[], nn.Module], side: int = 64) -> Architecture:
    return Architecture(make, images(side))


SMALL: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
ARCHITECTURES = {
    "resnet": of_images(vision.resnet18),
    "mobilenet_v2": of_images(vision.mobilenet_v2),
    "mobilenet_v3": of_images(vision.mobilenet_v3_small),
    "efficientnet": of_images(vision.efficientnet_b0),
    "shufflenet": of_images(vision.shufflenet_v2_x0_5),
    "convnext": of_images(lambda: timm.create_model("convnext_atto", ls_init_value=0.5)),
    "vit": of_images(
        lambda: OfImages(
            transformers.ViTForImageClassification(
                transformers.ViTConfig(image_size=64, intermediate_size=64, num_labels=5, **SMALL)
            ),
            "logits",
        )
    ),
    "unet": of_images(UNet, 32),
    "lstm": Architecture(lambda: Recurrent(nn.LSTM, False), sequences, free_length=True),
    "llama": text_model("LlamaForCausalLM", intermediate_size=64, num_key_value_heads=2, **SMALL),
    "bidirectional_gru": Architecture(lambda: Recurrent(nn.GRU, True), sequences, free_length=True),
    "transformer_encoder": Architecture(Encoder, lambda batch, _: sequences(batch, 7)),
    "style_transfer": of_images(style_transfer, 32),
    "squeezenet": of_images(vision.squeezenet1_1),
    "googlenet": of_images(lambda: vision.GoogLeNet(aux_logits=False, init_weights=True)),
    "tf_efficientnet": of_images(lambda: timm.create_model("tf_efficientnet_lite0")),
    "lraspp": of_images(
        lambda: OfImages(
            vision.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), "out"
        )
    ),
    "swin": of_images(
        lambda: timm.models.SwinTransformer(
            img_size=64, embed_dim=16, depths=(2, 2), num_heads=(2, 4), window_size=4
        )
    ),
    "mobilevit": of_images(lambda: timm.create_model("mobilevit_xxs"), 128),
    "deit": of_images(lambda: timm.create_model("deit_tiny_patch16_224", img_size=64, depth=2)),
    "gpt2": text_model("GPT2LMHeadModel", n_embd=32, n_layer=2, n_head=4, n_positions=64),
    "roberta": text_model("RobertaForSequenceClassification", intermediate_size=64, **SMALL),
    "t5_encoder": text_model(
        "T5EncoderModel", "last_hidden_state", d_model=32, d_kv=8, d_ff=64, num_layers=2
    ),
    "deberta": text_model(
        "DebertaV2Model",
        "last_hidden_state",
        intermediate_size=64,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
        **SMALL,
    ),
}
