#!/usr/bin/env python3
"""Time SmolLM2-135M-Instruct in singa and in llama.cpp, as they write a text and read a prompt.

The programs take turns on the same threads, and the best round counts. singa's rates come from
the differences between whole commands, and llama.cpp's from llama-bench. The time to the first
token and the peak memory are those of a whole command that writes one token.

llama.cpp runs with the kernels that install_llama.sh has built for this CPU. It is tried with and
without its BLAS back end and flash attention, and each column has the best of those setups.
"""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from programs import ProgramError, Runner, Timed, cpu_parser, cpu_runner, parse
from tables import cpu_name, print_line

MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
NEW_TOKENS, PROMPT_TOKENS = 128, 512
PROMPT = "1, 2, 3, 4,"  # The model goes on counting, so its text does not end early.
SHORT_PROMPT = "1"
LONG_PROMPT = SHORT_PROMPT + ("0123456789" * PROMPT_TOKENS)[:PROMPT_TOKENS]  # A token a digit.
# A setup of llama.cpp is not tried again once it has taken so many times as long as the best.
OUTCLASSED = 1.3


@dataclass(frozen=True)
class Figures:
    generating_s: float
    prompt_s: float
    first_token_s: float
    peak_mib: float
    generating_setup: str = ""
    prompt_setup: str = ""

    def cells(self) -> list[str]:
        return [
            f"{NEW_TOKENS / self.generating_s:.1f} {self.generating_setup}".strip(),
            f"{PROMPT_TOKENS / self.prompt_s:.0f} {self.prompt_setup}".strip(),
            f"{self.first_token_s:.2f}",
            f"{self.peak_mib:.0f}",
        ]


def fastest(commands: list[Timed]) -> Timed:
    return min(commands, key=lambda command: command.seconds)


@dataclass
class Singa:
    weights: str
    model: str | Path
    precision: str
    commands: dict[tuple[str, int], list[Timed]] = field(default_factory=lambda: defaultdict(list))

    @property
    def name(self) -> str:
        return f"singa, {self.precision}"

    def measure(self, runner: Runner) -> None:
        words = [runner.bin / "singa", "generate", self.model, "--device", "cpu", "--json"]
        words += ["--set", f"precision={self.precision}", "--temperature", "0"]
        texts = [(PROMPT, 1), (PROMPT, 1 + NEW_TOKENS), (SHORT_PROMPT, 1), (LONG_PROMPT, 1)]
        for prompt, length in texts:
            command = runner.timed(*words, "--prompt", prompt, "--length", length)
            if (tokens := parse(command.done)["tokens"]) != length:
                raise ProgramError(f"{self.name} wrote {tokens} of {length} tokens")
            self.commands[prompt, length].append(command)

    def figures(self) -> Figures:
        best = {text: fastest(commands) for text, commands in self.commands.items()}
        first = best[PROMPT, 1]
        generating_s = best[PROMPT, 1 + NEW_TOKENS].seconds - first.seconds
        prompt_s = best[LONG_PROMPT, 1].seconds - best[SHORT_PROMPT, 1].seconds
        return Figures(generating_s, prompt_s, first.seconds, first.peak_mib)


@dataclass(frozen=True)
class Setup:
    """A way to run llama.cpp."""

    blas: bool
    flash_attention: bool

    def __str__(self) -> str:
        kernels = "BLAS" if self.blas else "own kernels"
        return f"({kernels}, flash attention)" if self.flash_attention else f"({kernels})"

    def preload(self, prefix: Path) -> str:
        """No option turns BLAS off. The package's libggml registers it, and ours does not."""
        names = ["ggml-base", "ggml-cpu", *([] if self.blas else ["ggml"])]
        return ":".join(str(prefix / "native" / f"lib{name}.so") for name in names)


SETUPS = [Setup(blas, flash) for blas in (False, True) for flash in (False, True)]
# BLAS is used only for batches of at least 32 tokens.
SETUPS_FOR_FEW_TOKENS = [setup for setup in SETUPS if not setup.blas]


def contenders(setups: list[Setup], seconds: dict[Setup, float]) -> list[Setup]:
    limit = OUTCLASSED * min(seconds.values(), default=0)
    return [setup for setup in setups if seconds.get(setup, 0) <= limit]


@dataclass
class Llama:
    weights: str
    model: Path
    prefix: Path
    name: str = "llama.cpp"
    generating_s: dict[Setup, float] = field(default_factory=dict)
    prompt_s: dict[Setup, float] = field(default_factory=dict)
    first_tokens: list[Timed] = field(default_factory=list)

    def run(self, runner: Runner, program: str, setup: Setup, *options: object) -> Timed:
        words = [self.prefix / "bin" / program, "--model", self.model, "--threads", runner.threads]
        words += ["--flash-attn", int(setup.flash_attention)]
        return runner.timed(*words, *options, LD_PRELOAD=setup.preload(self.prefix))

    def bench(self, runner: Runner, setup: Setup, prompt: int, new: int) -> float:
        options = ["--n-prompt", prompt, "--n-gen", new, "--repetitions", 1, "--output", "json"]
        (result,) = json.loads(self.run(runner, "llama-bench", setup, *options).done.stdout)
        if ("BLAS" in result["backends"]) != setup.blas:
            raise ProgramError(f"llama.cpp {setup} ran on the back ends {result['backends']}")
        return float(result["avg_ns"]) / 1e9

    def measure(self, runner: Runner) -> None:
        for best, setups, prompt, new in [
            (self.generating_s, SETUPS_FOR_FEW_TOKENS, 0, NEW_TOKENS),
            (self.prompt_s, SETUPS, PROMPT_TOKENS, 0),
        ]:
            for setup in contenders(setups, best):
                seconds = self.bench(runner, setup, prompt, new)
                best[setup] = min(seconds, best.get(setup, seconds))
        options = ["--prompt", PROMPT, "--n-predict", 1, "--temp", 0, "--no-conversation"]
        options += ["--ctx-size", 256, "--no-warmup", "--fit", "off"]
        for setup in SETUPS_FOR_FEW_TOKENS:
            self.first_tokens.append(self.run(runner, "llama-completion", setup, *options))

    def figures(self) -> Figures:
        generating = min(self.generating_s, key=self.generating_s.__getitem__)
        prompt = min(self.prompt_s, key=self.prompt_s.__getitem__)
        first = fastest(self.first_tokens)
        times = self.generating_s[generating], self.prompt_s[prompt], first.seconds
        return Figures(*times, first.peak_mib, str(generating), str(prompt))


def check_prompts(runner: Runner, folder: Path) -> None:
    def tokens(text: str) -> int:
        (path := folder / "prompt.txt").write_text(text)
        done = runner.run([runner.bin / "singa", "tokenize", MODEL, path, "--json"])
        return len(parse(done)["ids"])

    if (added := tokens(LONG_PROMPT) - tokens(SHORT_PROMPT)) != PROMPT_TOKENS:
        raise ProgramError(f"the long prompt adds {added} tokens, and not {PROMPT_TOKENS}")


def llama_kernels(runner: Runner, program: Llama) -> str:
    """The instructions that llama.cpp says its kernels use."""
    options = ["--prompt", PROMPT, "--n-predict", 1, "--no-conversation", "--ctx-size", 256]
    log = program.run(runner, "llama-completion", SETUPS[0], *options).done.stderr
    features = log.partition("| CPU : ")[2].partition("\n")[0]
    return ", ".join(each.strip().removesuffix(" = 1") for each in features.split("|")[:-1])


def main() -> None:
    parser = cpu_parser(__doc__, rounds=3)
    parser.add_argument("--precisions", nargs="+", default=["kFloat32"], help="singa's")
    parser.add_argument("--llama", type=Path, required=True, help="install_llama.sh's PREFIX")
    args = parser.parse_args()
    prefix = args.llama.resolve()
    if not (prefix / "native").is_dir():
        parser.error(f"{prefix} has no kernels for this CPU; run bench/install_llama.sh on it")

    with cpu_runner(args) as (runner, folder):
        singa = runner.bin / "singa"

        def export(name: str, kind: str, dtype: str) -> Path:
            runner.output(
                singa, "export", MODEL, "--format", kind, "--dtype", dtype, "-o", folder / name
            )
            return folder / name

        check_prompts(runner, folder)
        llama = Llama("float32", export("f32.gguf", "gguf", "f32"), prefix)
        programs: list[Singa | Llama] = [llama]
        if "kFloat32" in args.precisions:
            programs.append(Singa("float32", export("f32", "hf", "f32"), "kFloat32"))
        programs += [Singa("bfloat16", MODEL, precision) for precision in args.precisions]
        programs.append(Llama("Q8_0", export("q8_0.gguf", "gguf", "q8_0"), prefix))
        os.sync()  # Or the exports would be written back during the first round.
        versions = (
            f"{runner.output(singa, '--version')}; llama.cpp with {llama_kernels(runner, llama)}"
        )
        for _ in range(args.rounds):
            for program in programs:
                program.measure(runner)

    print(f"{cpu_name()}, {runner.threads} threads. {versions}.\n")
    columns = ["Program", "Weights in the file", f"Generating {NEW_TOKENS}, tokens/s"]
    columns += [f"Prompt of {PROMPT_TOKENS}, tokens/s", "First token, s", "Peak, MiB"]
    print_line(columns)
    print_line(["---"] * len(columns))
    for program in programs:
        print_line([program.name, program.weights, *program.figures().cells()])


if __name__ == "__main__":
    main()
