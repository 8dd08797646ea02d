"""Times one attention loop on the simulator and on Oclgrind, with all checks on and on one core."""

import os
import re
import sys
import tempfile
from pathlib import Path

from measuring import measure, median

WIDTH = 8 * 128
TOKENS = 1024
REPEATS = 11


def checked(cost):
    right = re.findall(r"out\[\d+\] = (\S+)", cost.output) == ["0.5"] * WIDTH
    if not right or re.search(r"race|Uninitiali|Invalid", cost.output):
        sys.exit(f"the attention loop went wrong:\n{cost.output[-2000:]}")
    return cost


def on_simulator(build, tokens):
    lockstep, program = build / "bin/lockstep", build / "bin/attention_loop"
    command = [lockstep, "sim", "--strict", "--", program, str(tokens)]
    return [checked(measure(command)) for _ in range(REPEATS)]


def on_oclgrind(tokens):
    launch = f"""{Path(__file__).resolve().with_name("attention_loop.cl")}
        attention
        {WIDTH} 1 1
        128 1 1
        <size={4 * WIDTH} fill=0.125>
        <size={4 * WIDTH * tokens} fill=0.25>
        <size={4 * WIDTH * tokens} fill=0.5>
        <size={4 * WIDTH} fill=0 dump>
        <size=4> {tokens}
    """
    with tempfile.NamedTemporaryFile("w", suffix=".sim") as file:
        file.write(launch)
        file.flush()
        checks = ["--data-races", "--uninitialized"]
        return checked(measure(["oclgrind-kernel", *checks, "--num-threads", "1", file.name]))


def show(name, tokens, cost):
    print(f"{name:9} {tokens:6} tokens {cost.seconds:8.3f} s {cost.peak_mib:6.0f} MiB")


def compare(build):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # A shared machine changes its pace, so ours is timed on both sides of the long run.
    before = on_simulator(build, TOKENS)
    oclgrind = on_oclgrind(TOKENS)
    small = median(before + on_simulator(build, TOKENS))
    show("oclgrind", TOKENS, oclgrind)
    show("lockstep", TOKENS, small)
    show("lockstep", 10 * TOKENS, median(on_simulator(build, 10 * TOKENS)))
    print(f"lockstep is {oclgrind.seconds / small.seconds:.0f} times as fast")
