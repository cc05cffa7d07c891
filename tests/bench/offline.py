"""How long the commands that need no cluster take, on one YAML file."""

import os
import subprocess
import tempfile

import load
import yaml
from harness import SIDECAR, Figures

COMMANDS = {"render": [SIDECAR], "lint": [SIDECAR], "diff": ["crds", "crds", "--objects"]}


def run(command: list[str]) -> tuple[float, int]:
    """Its CPU time, and its peak memory in MiB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"narthex {command[1]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def measure(binary: str) -> Figures:
    at_smallest: dict[str, float] = {}
    for count, runs in ((10_000, 3), (100_000, 1)):
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
            yaml.dump_all(load.monitors(count), file, Dumper=yaml.CSafeDumper)
            file.flush()
            for command, arguments in COMMANDS.items():
                seconds, memory = sorted(run([binary, command, *arguments, file.name]) for _ in range(runs))[runs // 2]
                yield f"{command}, {count:,} monitors, CPU, s", seconds
                yield f"{command}, {count:,} monitors, peak memory, MiB", memory
                if command in at_smallest:
                    yield f"{command}, {count:,} monitors, times the CPU for 10,000", seconds / at_smallest[command]
                at_smallest.setdefault(command, seconds)
