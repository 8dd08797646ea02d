"""What a command costs, with all its processes and their start-up."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float  # of CPU
    peak_mib: float  # of the largest process
    output: str


def measure(command, **variables):
    """The command must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, env=os.environ | variables
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    if status != 0:
        sys.exit(f"{command[0]} failed:\n{text[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text)


def median(costs):
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
