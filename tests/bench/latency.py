"""Seconds from applying a monitor until the quick start's Prometheus has loaded it and scraped it, as its jobs grow."""

import json
import random
import re
import statistics
import subprocess
import time
import urllib.parse
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import kube
import load
from harness import AUDIT_LOG, Figures, http_request, memory_mib, requests_since, seconds_until

NAMESPACE, POD = "quickstart", "prometheus-main-0"
SIZES, SAMPLES, JOBS_PER_MONITOR = (10, 500, 5000), 5, 10
SECONDS_IN = {"m": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}


class Timing(NamedTuple):
    """In seconds: the reload by itself, and from the apply until its end and until the first sample."""

    reload: float
    loaded: float
    scraped: float


def pid_of(pod_uid: str, program: bytes) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if pod_uid in (process / "cgroup").read_text() and program in (process / "cmdline").read_bytes():
                return int(process.name)
        except OSError:  # It has ended since.
            continue
    raise LookupError(f"no process of {program!r} runs in the pod")


def monitor(name: str, app: str, endpoints: list[kube.Object]) -> kube.Object:
    selector = {"matchLabels": {"app.kubernetes.io/name": app}}
    return load.ours("ServiceMonitor", NAMESPACE, name, selector=selector, endpoints=endpoints)


def wait_until_quiet() -> None:
    """Until the operator has made no request for longer than it takes to poll the server again."""

    def is_quiet() -> bool:
        offset = AUDIT_LOG.stat().st_size
        time.sleep(11)
        return not requests_since(offset)

    seconds_until(is_quiet)


def last_reload() -> tuple[float, float]:
    """When it ended and how long it took, as Prometheus has logged it."""
    log = subprocess.check_output(["kubectl", "-n", NAMESPACE, "logs", POD, "-c", "prometheus"], text=True)
    ended, took = re.findall(r"time=(\S+) .*Completed loading of configuration file.* totalDuration=(\S+)", log)[-1]
    seconds = sum(float(number) * SECONDS_IN[unit] for number, unit in re.findall(r"([\d.]+)([^\d.]+)", took))
    return datetime.fromisoformat(ended).timestamp(), seconds


class Prometheus:
    def __init__(self, address: str) -> None:
        self.url = f"http://{address}:9090"

    def config(self) -> str:
        return http_request(f"{self.url}/api/v1/status/config")

    def grow_to(self, size: int) -> None:
        """With jobs that find no target."""
        jobs = [{"port": f"port-{number}"} for number in range(self.config().count("- job_name:"), size)]
        groups = [jobs[first : first + JOBS_PER_MONITOR] for first in range(0, len(jobs), JOBS_PER_MONITOR)]
        kube.create_all(monitor(f"idle-{size}-{number}", "none", group) for number, group in enumerate(groups))
        wait_until_quiet()
        seconds_until(lambda: self.config().count("- job_name:") >= size)

    def first_sample_at(self, name: str) -> float | None:
        query = urllib.parse.urlencode({"query": f'up{{monitor="{name}"}}[10m]'})
        series = json.loads(http_request(f"{self.url}/api/v1/query?{query}"))["data"]["result"]
        return min((one["values"][0][0] for one in series), default=None)

    def measure_new_monitor(self, name: str) -> Timing:
        """By the server's own timestamps, since asking it often would slow the reload that is being timed."""
        label = {"targetLabel": "monitor", "replacement": name}
        # Prometheus takes in new targets every five seconds, so each sample begins at another point of that period.
        time.sleep(0.5 + 5 * random.random())
        applied_at = time.time()
        kube.create(monitor(name, "node-exporter", [{"port": "metrics", "interval": "1s", "relabelings": [label]}]))
        time.sleep(1)
        for _ in range(600):
            if (scraped_at := self.first_sample_at(name)) is not None:
                loaded_at, reload = last_reload()
                return Timing(reload, loaded_at - applied_at, scraped_at - applied_at)
            time.sleep(0.5)
        raise TimeoutError(f"{name} is not scraped")

    def requests_for_an_edit(self) -> int:
        offset, marker = AUDIT_LOG.stat().st_size, load.marker()
        kube.update(monitor(f"idle-{SIZES[0]}-0", "none", [{"port": "metrics", "path": marker}]))
        seconds_until(lambda: marker in self.config())
        time.sleep(3)
        return len(requests_since(offset))


def measure() -> Figures:
    wait = ["kubectl", "-n", NAMESPACE, "wait", "--for=condition=Available", "--timeout=300s", "prometheus/main"]
    subprocess.run(wait, check=True, stdout=subprocess.DEVNULL)
    pod = kube.call("GET", f"/api/v1/namespaces/{NAMESPACE}/pods/{POD}")
    prometheus, sidecar = Prometheus(pod["status"]["podIP"]), pid_of(pod["metadata"]["uid"], b"config-reloader")

    for size in SIZES:
        prometheus.grow_to(size)
        if size == SIZES[0]:
            requests = [prometheus.requests_for_an_edit() for _ in range(3)]
            yield "API requests for one edit, with one pod, median", statistics.median(requests)
        timings = [prometheus.measure_new_monitor(f"new-{size}-{sample}") for sample in range(SAMPLES)]
        for what, seconds in (
            ("Prometheus's own reload", [one.reload for one in timings]),
            ("apply to loaded", [one.loaded for one in timings]),
            ("apply to loaded, less that reload", [one.loaded - one.reload for one in timings]),
            ("apply to the first sample", [one.scraped for one in timings]),
        ):
            yield f"{size:,} jobs: {what}, median of {SAMPLES}, s", statistics.median(seconds)
        yield f"{size:,} jobs: apply to loaded, longest, s", max(one.loaded for one in timings)
        yield f"{size:,} jobs: the sidecar's private memory, MiB", memory_mib(sidecar, "RssAnon")
