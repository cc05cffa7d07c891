"""What a start and an edit cost, as the cluster grows."""

import random
import statistics
import time
from collections.abc import Callable

import kube
import load
from harness import Figures, Meter, Operator, config_parts

EDITS, REST_S = 10, 12
JOB = "job_name: serviceMonitor/team-"


def edits(operator: Operator, what: str, edited: Callable[[str], kube.Object], namespace: str = "bench") -> Figures:
    """`edited` makes an object that holds the given text. CPU time includes the quiet seconds after each edit."""
    meter, seconds = Meter(operator), []
    for _ in range(EDITS):
        marker = load.marker()
        kube.update(edited(marker))
        seconds.append(operator.seconds_until_config(marker, namespace=namespace))
        operator.wait_until_quiet()
    yield f"One {what} edit until the Secret holds it, median, s", statistics.median(seconds)
    yield f"CPU for one {what} edit, ms", meter.cpu_s() / EDITS * 1000
    yield f"API requests for one {what} edit", len(meter.requests()) / EDITS


def monitors(binary: str, count: int) -> Figures:
    kube.create_all(load.cluster(count))
    with Operator(binary) as operator:
        operator.seconds_until_config(JOB, count)
        operator.wait_until_quiet()
        yield "CPU for the first run, which writes every status, s", operator.cpu_s()
        yield "Peak memory of the first run, MiB", operator.peak_memory_mib()

    kube.call("DELETE", "/api/v1/namespaces/bench/secrets")
    kube.create(load.web_users())
    with Operator(binary) as operator:
        yield "Start to complete configuration, s", operator.seconds_until_config(JOB, count)
        operator.wait_until_quiet()
        yield "CPU for a start, s", operator.cpu_s()
        yield "Configuration, gzipped, KiB", sum(map(len, config_parts())) // 1024
        yield from edits(operator, "monitor", lambda marker: load.monitor(random.randrange(count), marker))
        meter, marker = Meter(operator), load.marker()
        kube.create(load.monitor(count, marker, load.team(0)))
        operator.seconds_until_config(marker)
        operator.wait_until_quiet()
        yield "API requests for one more monitor", len(meter.requests())
        meter = Meter(operator)
        time.sleep(REST_S)
        yield f"API requests in {REST_S} s at rest", len(meter.requests())
        yield "Memory at rest, MiB", operator.memory_mib()
        yield "Peak memory, MiB", operator.peak_memory_mib()


def breadth(binary: str) -> Figures:
    """200 Prometheus objects with the 20 monitors of their namespace each, and 2,000 routes on one Alertmanager."""
    teams, routes = 200, 2000
    kube.create_all(item for item in load.monitors(teams * 20) if item["kind"] != "Prometheus")
    spec: kube.Object = {"version": "v3.5.3", "serviceMonitorSelector": {}, "ruleSelector": {}}
    kube.create_all(load.ours("Prometheus", f"team-{n}", "main", **spec) for n in range(teams))
    spec = {"version": "v0.33.1", "alertmanagerConfigSelector": {}, "alertmanagerConfigNamespaceSelector": {}}
    kube.create_all([load.ours("Alertmanager", "bench", "main", **spec), *map(load.route, range(routes))])

    start = time.monotonic()
    with Operator(binary) as operator:
        operator.seconds_until_config(".invalid/alerts", routes)
        for n in range(teams):
            operator.seconds_until_config(JOB, 20, f"team-{n}")
        yield "Start until every configuration is complete, s", time.monotonic() - start
        operator.wait_until_quiet()
        yield "CPU for the first run, which writes every status, s", operator.cpu_s()
        yield from edits(operator, "monitor", lambda marker: load.monitor(random.randrange(20), marker), "team-0")
        yield from edits(operator, "route", lambda marker: load.route(random.randrange(routes), marker))
        yield "Peak memory, MiB", operator.peak_memory_mib()
