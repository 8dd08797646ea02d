"""compare.py BUILD: times one attention loop on the simulator and on Oclgrind, all checks on.

Build the targets lockstep and attention_loop first. Times are the CPU seconds of whole processes,
start-up included.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

WIDTH = 8 * 128
TOKENS = 1024
REPEATS = 5


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float


def measure(command: list[str | Path]) -> Cost:
    """Runs a command, which must print the right answer and find nothing."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    right = re.findall(r"out\[\d+\] = (\S+)", text) == ["0.5"] * WIDTH
    if status != 0 or not right or re.search(r"race|Uninitiali|Invalid", text):
        sys.exit(f"{command[0]} failed:\n{text[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def on_simulator(build: Path, tokens: int) -> Cost:
    lockstep, program = build / "bin/lockstep", build / "bin/attention_loop"
    command: list[str | Path] = [lockstep, "sim", "--strict", "--", program, str(tokens)]
    costs = [measure(command) for _ in range(REPEATS)]
    return Cost(statistics.median(cost.seconds for cost in costs), costs[0].peak_mib)


def on_oclgrind(tokens: int) -> Cost:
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
        return measure(["oclgrind-kernel", *checks, "--num-threads", "1", file.name])


def show(name: str, tokens: int, cost: Cost) -> None:
    print(f"{name:9} {tokens:6} tokens {cost.seconds:8.3f} s {cost.peak_mib:6.0f} MiB", flush=True)


def main(build: Path) -> None:
    small, large = on_simulator(build, TOKENS), on_simulator(build, 10 * TOKENS)
    show("lockstep", TOKENS, small)
    show("lockstep", 10 * TOKENS, large)
    oclgrind = on_oclgrind(TOKENS)
    show("oclgrind", TOKENS, oclgrind)
    print(f"lockstep is {oclgrind.seconds / small.seconds:.0f} times as fast")
    time, memory = large.seconds / small.seconds, large.peak_mib / small.peak_mib
    print(f"ten times the tokens take {time:.1f} times the time and {memory:.1f} times the memory")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
