"""The rows of commands.py that load, check, export or import a whole model."""

import json
import shutil
import warnings
from functools import cache, partial
from pathlib import Path

import gguf
import numpy as np
import onnxruntime
import pandas as pd
import safetensors.torch
import timm
import torch
import transformers
from commands_row import Row, Sides, Workspace, published, timed
from commands_texts import SMOLLM2
from programs import BENCH
from torch.utils.flop_counter import FlopCounterMode

# By their millions of parameters, as are the language models.
CLASSIFIERS = {3: "timm/mobilenetv3_small_100.lamb_in1k", 26: "timm/resnet50.a1_in1k"}
LANGUAGE_MODELS = (13, 135)
UNIT = "M parameters"


@cache
def language_model(work: Workspace, millions: int) -> Path:
    """SmolLM2, or a random model of its kind that has a tenth of its size."""
    if millions == LANGUAGE_MODELS[1]:
        return published(SMOLLM2)
    sizes = {"hidden_size": 192, "intermediate_size": 512, "num_hidden_layers": 10}
    heads = {"num_attention_heads": 3, "num_key_value_heads": 1}
    config = transformers.AutoConfig.from_pretrained(published(SMOLLM2), **sizes, **heads)
    folder = work.folder / "small-llama"
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    for file in published(SMOLLM2).glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)
    return folder


def load_transformers(
    folder: Path,
) -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerFast]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def torch_export(folder: Path, graph: Path) -> None:
    net = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        # This exporter is several times as fast as the default one.
        torch.onnx.export(
            net,
            (torch.zeros(1, 3, 224, 224),),
            graph,
            input_names=["data"],
            dynamic_axes={"data": {0: "batch"}},
            dynamo=False,
        )


def load(work: Workspace, millions: int) -> Sides:
    folder, text = language_model(work, millions), work.folder / "prompt.txt"
    text.write_text("The capital of France is")
    chances: list[float] = []

    def peer() -> None:
        model, tokenizer = load_transformers(folder)
        with torch.inference_mode():
            logits = model(**tokenizer(text.read_text(), return_tensors="pt")).logits
        chances[:] = logits[0].softmax(-1).amax(-1).tolist()

    def verify() -> None:
        np.testing.assert_allclose(pd.read_csv(work.stdout)["probability"], chances, rtol=1e-3)

    return Sides(work.command("predict", folder, text, "--top", 1), timed(peer), verify)


def check(work: Workspace, blocks: int) -> Sides:
    job = BENCH / "jobs" / "gpt2_small.conf"
    words = ["check", job, "--set", f"layer.block.repeat={blocks}", "--overcommit", "--json"]
    counts: dict[str, int] = {}

    def peer() -> None:
        with torch.device("meta"), FlopCounterMode(display=False):
            model = transformers.GPT2Model(transformers.GPT2Config(n_layer=blocks))
            mask = torch.ones(1, 1, 512, 512, dtype=torch.bool)
            model(torch.zeros(1, 512, dtype=torch.int64), attention_mask=mask)
        counts["params"] = model.num_parameters()

    def verify() -> None:
        np.testing.assert_equal(work.printed_json()["params"], counts["params"])

    return Sides(work.command(*words), timed(peer), verify)


def export_onnx(work: Workspace, millions: int) -> Sides:
    folder, graph = published(CLASSIFIERS[millions]), work.folder / "exported.onnx"
    ours = work.command("export", folder, "-o", graph, removing=graph)
    return Sides(ours, timed(lambda: torch_export(folder, graph), removing=graph))


def export_hf(work: Workspace, millions: int) -> Sides:
    folder, result = language_model(work, millions), work.folder / "exported"

    def peer() -> None:
        for part in load_transformers(folder):
            part.save_pretrained(result)

    ours = work.command("export", folder, "--format", "hf", "-o", result, removing=result)
    return Sides(ours, timed(peer, removing=result))


def export_gguf(dtype: str, work: Workspace, millions: int) -> Sides:
    folder, result = language_model(work, millions), work.folder / "exported.gguf"

    def peer() -> None:
        writer = gguf.GGUFWriter(result, "llama")
        tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
        writer.add_token_list(list(tokenizer["vocab"]))
        writer.add_token_merges(tokenizer["merges"])
        for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items():
            kind = gguf.GGMLQuantizationType[dtype.upper() if tensor.dim() == 2 else "F32"]
            writer.add_tensor(name, gguf.quantize(tensor.float().numpy(), kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    ours = work.command("export", folder, "--dtype", dtype, "-o", result, removing=result)
    return Sides(ours, timed(peer, removing=result))


def import_onnx(work: Workspace, millions: int) -> Sides:
    graph, result = work.folder / "from-torch.onnx", work.folder / "imported"
    torch_export(published(CLASSIFIERS[millions]), graph)

    def peer() -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = work.runner.threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(result)
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    ours = work.command("import", graph, "-o", result, removing=result)
    return Sides(ours, timed(peer, removing=result))


ROWS = [
    Row(
        "load-llama",
        LANGUAGE_MODELS,
        UNIT,
        load,
        "`singa predict --top 1` on five tokens, with SmolLM2 or a smaller random model of its "
        "kind. transformers loads the tokenizer and the model as float32, and runs them.",
    ),
    Row(
        "check-net",
        (4, 40),
        "blocks",
        check,
        "`singa check` on a GPT-2. PyTorch builds it on the meta device, and counts its "
        "parameters and the FLOPs of a forward pass without the head.",
    ),
    Row(
        "export-onnx",
        (3, 26),
        UNIT,
        export_onnx,
        "`singa export` of MobileNetV3-small and ResNet-50, which also reads the graph back and "
        "compares its results. timm loads them for the TorchScript `torch.onnx.export`.",
    ),
    Row(
        "export-hf",
        LANGUAGE_MODELS,
        UNIT,
        export_hf,
        "`singa export --format hf` of the language models, from bfloat16 to float32, beside "
        "`from_pretrained` and `save_pretrained`. Only singa syncs its files.",
    ),
    *(
        Row(
            f"export-gguf-{dtype}",
            LANGUAGE_MODELS,
            UNIT,
            partial(export_gguf, dtype),
            f"`singa export --dtype {dtype}` of those as GGUF. llama.cpp's `gguf` package converts "
            "and writes the tensors and the vocabulary. Only singa syncs its file.",
        )
        for dtype in ("f32", "q8_0")
    ),
    Row(
        "import-onnx",
        (3, 26),
        UNIT,
        import_onnx,
        "`singa import` of PyTorch's graphs of the two classifiers. ONNX Runtime loads, optimizes "
        "and saves them. Only singa syncs its file.",
    ),
]
