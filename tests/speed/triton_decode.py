"""Compares a Triton paged decode under lockstep with the same under Triton's interpreter.

Run it with the `lockstep` command on the path. It prints ratios from one run.
"""

import os
import statistics
import subprocess
import sys
import time

BATCH, KV_HEADS, GROUP, DIM, PAGE = 4, 4, 16, 128, 16


def time_decode(device, length):
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def attend(
        out,
        queries,
        keys,
        values,
        pages,
        length,
        GROUP: tl.constexpr,
        DIM: tl.constexpr,
        PAGE: tl.constexpr,
    ):
        row, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
        token, column = tl.arange(0, PAGE), tl.arange(0, DIM)[None, :]
        own = ((row * heads + head) * GROUP + tl.arange(0, GROUP)[:, None]) * DIM + column
        query = tl.load(queries + own)
        top, weight = tl.full([GROUP], -1e30, tl.float32), tl.zeros([GROUP], tl.float32)
        total = tl.zeros([GROUP, DIM], tl.float32)
        for first in range(0, length, PAGE):
            page = tl.load(pages + (row * length + first) // PAGE)
            at = ((page * PAGE + token[:, None]) * heads + head) * DIM + column
            scores = tl.dot(query, tl.load(keys + at).T) * DIM**-0.5
            new_top = tl.maximum(top, tl.max(scores, 1))
            shares, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
            total = total * decay[:, None] + tl.dot(shares.to(tl.float16), tl.load(values + at))
            top, weight = new_top, weight * decay + tl.sum(shares, 1)
        tl.store(out + own, total / weight[:, None])

    globals()["tl"] = tl  # The interpreter looks for it there.
    queries = torch.randn(BATCH, KV_HEADS, GROUP, DIM).half()
    keys, values = torch.randn(2, BATCH * length // PAGE, PAGE, KV_HEADS, DIM).half()
    pages = torch.randperm(len(keys), dtype=torch.int32)
    rows = [
        each[pages].view(BATCH, length, KV_HEADS, DIM).transpose(1, 2) for each in (keys, values)
    ]
    expected = torch.nn.functional.scaled_dot_product_attention(
        queries.float(), *map(torch.Tensor.float, rows)
    )
    inputs = [each.to(device) for each in (queries, keys, values, pages)]
    seconds = []
    for _ in range(3):  # The first compiles.
        out = torch.empty(queries.shape, device=device)
        start = time.process_time()
        attend[(BATCH, KV_HEADS)](out, *inputs, length, GROUP, DIM, PAGE)
        out = out.cpu()
        seconds.append(time.process_time() - start)
        torch.testing.assert_close(out, expected, atol=2e-3, rtol=0)
    return min(seconds)


def seconds_of(*command, **variables):
    done = subprocess.run(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    return float(done.stdout.removeprefix("timed:"))


def main():
    under = ("lockstep", "sim", "--")
    checked = seconds_of(*under, sys.executable, __file__, "cuda", "1024")
    interpreted = seconds_of(sys.executable, __file__, "cpu", "1024", TRITON_INTERPRET="1")
    print(f"decode: {checked:.3f} s checked, {interpreted:.2f} s interpreted")
    print(f"        {interpreted / checked:.0f} times as fast")
    clock = (
        sys.executable,
        "-c",
        "from time import perf_counter as t; s = t(); import torch; print(t() - s)",
    )
    pairs = [(seconds_of(*under, *clock), seconds_of(*clock)) for _ in range(7)]
    ours, plain = map(statistics.median, zip(*pairs, strict=True))
    print(f"import torch: {ours:.2f} s under lockstep, {plain:.2f} s without")


if __name__ == "__main__":
    print("timed:", time_decode(sys.argv[1], int(sys.argv[2]))) if sys.argv[1:] else main()
