"""Runs one benchmark on the cluster that `run` has prepared, and prints its figures: measure.py BINARY NAME"""

import sys
from collections.abc import Callable

import admission
import churn
import latency
import offline
import scale
import server_cost
from harness import Figures


def main() -> None:
    binary, (name, _, size) = sys.argv[1], sys.argv[2].partition("-")
    benchmarks: dict[str, Callable[[], Figures]] = {
        "scale": lambda: scale.monitors(binary, int(size)),
        "breadth": lambda: scale.breadth(binary),
        "storm": lambda: churn.storm(binary),
        "soak": lambda: churn.soak(binary, int(size)),
        "latency": latency.measure,
        "admission": lambda: admission.measure(binary),
        "server": lambda: server_cost.measure(binary),
        "offline": lambda: offline.measure(binary),
    }
    for what, value in benchmarks[name]():
        print(f"  {what:<62} {round(value, 3):>10,}", flush=True)


if __name__ == "__main__":
    main()
