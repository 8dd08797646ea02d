"""The parts of the benchmark. Each gives the arguments of `lockstep` for one size of its work."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
PAGE_SIZE = 16


@dataclass(frozen=True)
class Part:
    name: str
    arguments: Callable[[Path, int], list]  # of a scratch folder and a scale
    variant: str = ""
    module: str = ""  # that `python3` must have. Such a part times itself, without its imports.
    is_in_every_release: bool = False

    def missing_module(self):
        probe = (
            f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{self.module}'))"
        )
        return self.module and subprocess.run([python(), "-c", probe]).returncode != 0


def python():
    return shutil.which("python3") or sys.executable


def replay(scratch, *arguments):
    return ["replay", "--jobs", "1", "--out", scratch / "out", *arguments]


def replay_calls(scratch, variant, calls):
    trace = scratch / "calls.jsonl"
    lines = [{"format": "lockstep", "version": 1, "contract": 1}, *calls]
    trace.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return replay(scratch, "--variant", BUILD / f"lib/variants/{variant}.so", trace)


def attention_call(lengths, query_heads, kv_heads):
    rows, next_page = [], 1
    for length in lengths:
        pages = range(next_page, next_page + -(-length // PAGE_SIZE))
        recipes = {
            name: {"seed": 3 * next_page + index}
            for index, name in enumerate(["keys", "values", "projected"])
        }
        rows.append({"length": length, "pages": list(pages), **recipes})
        next_page = pages.stop
    config = {"query_heads": query_heads, "kv_heads": kv_heads, "head_size": 128}
    return {"op": "attention", "config": config, "pages": next_page, "rows": rows}


def attention(name, variant, query_heads, kv_heads, **traits):
    def arguments(scratch, scale):
        batches = [[2048], [700, 30, 1100, 260], [64] * 16]
        calls = [
            attention_call([scale * length for length in batch], query_heads, kv_heads)
            for batch in batches
        ]
        return replay_calls(scratch, variant, calls)

    return Part(name, arguments, variant, **traits)


def sampler(scratch, scale):
    def row(seed):
        logits = {"seed": seed, "distribution": "normal", "scale": 3}
        return {"logits": logits, "sampling": {"seed": seed, "top_k": 50, "top_p": 0.9}}

    calls = [
        {"op": "sampling", "vocabulary": size, "rows": [row(seed) for seed in range(scale * rows)]}
        for size, rows in [(32_000, 16), (128_256, 4)]
    ]
    return replay_calls(scratch, "flashinfer-sampler", calls)


def default_check(scratch, scale):
    return replay(scratch, *sorted((scratch / "cases").iterdir()) * scale)


def tiny_launches(_scratch, scale):
    return ["sim", "--", BUILD / "bin/tiny_launches", str(5000 * scale)]


def triton_attention(_scratch, scale):
    return ["sim", "--", python(), HERE / "triton_decode.py", "cuda", str(1024 * scale)]


def vllm_step(scratch, scale):
    model = scratch / "witness"
    if not model.exists():
        subprocess.run([BUILD / "bin/lockstep", "witness", model], check=True, capture_output=True)
    card = ["--device", "a100", "--multiprocessors", "8"]
    return ["sim", *card, "--", python(), HERE / "vllm_step.py", model, str(10 * scale)]


PARTS = [
    Part("check", default_check, is_in_every_release=True),
    attention("flashinfer-decode", "flashinfer-decode", 32, 8, is_in_every_release=True),
    Part("flashinfer-sampler", sampler, "flashinfer-sampler", is_in_every_release=True),
    Part("tiny-launches", tiny_launches, is_in_every_release=True),
    attention("xqa-hopper", "xqa-hopper-single-block", 32, 4),
    Part("triton-attention", triton_attention, module="triton"),
    Part("vllm-step", vllm_step, module="vllm"),
]
