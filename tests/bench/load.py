"""The objects that benchmarks are run with."""

import random
from collections.abc import Iterator
from typing import Any

from kube import Object


def manifest(api_version: str, kind: str, namespace: str | None, name: str, **body: Any) -> Object:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def ours(kind: str, namespace: str, name: str, **spec: Any) -> Object:
    version = "v1alpha1" if kind == "AlertmanagerConfig" else "v1"
    return manifest(f"monitoring.coreos.com/{version}", kind, namespace, name, spec=spec)


def namespace(name: str) -> Object:
    return manifest("v1", "Namespace", None, name)


def team(number: int) -> str:
    return f"team-{number // 20}"


def marker() -> str:
    """A path that no configuration holds yet."""
    return f"/edit-{random.getrandbits(48):012x}"


def monitor(number: int, path: str = "/metrics", where: str | None = None) -> Object:
    app = f"app-{number}-{random.Random(number).getrandbits(24):06x}"
    endpoint: Object = {"port": "metrics", "path": path, "interval": f"{15 * (1 + number % 4)}s"}
    endpoint["metricRelabelings"] = [{"action": "drop", "sourceLabels": ["__name__"], "regex": f"debug_{number}_.*"}]
    if number % 10 == 0 and not where:
        endpoint["basicAuth"] = {key: {"name": f"login-{number}", "key": key} for key in ("username", "password")}
    return ours(
        "ServiceMonitor", where or team(number), app, selector={"matchLabels": {"app": app}}, endpoints=[endpoint]
    )


def rule(number: int, where: str | None = None) -> Object:
    errors = f'sum by (job) (rate(requests_total{{job="app-{number}",code=~"5.."}}[5m]))'
    notes = {"summary": "{{ $labels.job }} fails {{ $value | humanize }} requests a second"}
    alerts = [
        {"alert": f"Errors{n}", "expr": f"{errors} > {n}", "for": "5m", "annotations": dict(notes)} for n in range(5)
    ]
    return ours("PrometheusRule", where or team(number), f"rules-{number}", groups=[{"name": "a", "rules": alerts}])


def route(number: int, path: str = "/alerts") -> Object:
    receiver = {"name": "team", "webhookConfigs": [{"url": f"http://receiver-{number}.invalid{path}"}]}
    return ours("AlertmanagerConfig", team(number), f"route-{number}", route={"receiver": "team"}, receivers=[receiver])


def unrelated_secret(number: int, where: str) -> Object:
    return manifest("v1", "Secret", where, f"unrelated-{number}", stringData={"blob": random.randbytes(5000).hex()})


def override(number: int) -> Object:
    spec = {"rules": [{"alert": "Errors1", "threshold": 10}]}
    return manifest("narthex.io/v1alpha1", "AlertOverride", team(number), f"override-{number}", spec=spec)


def web_users() -> Object:
    return manifest("v1", "Secret", "bench", "web-users", stringData={"admin": "bench"})


def monitors(count: int, **fields: Any) -> Iterator[Object]:
    """One Prometheus and its ServiceMonitors: twenty to a namespace, and every tenth with a Secret and five alerts."""
    yield namespace("bench")
    kinds = ("serviceMonitor", "rule")
    selectors: Object = {f"{kind}{suffix}": {} for kind in kinds for suffix in ("Selector", "NamespaceSelector")}
    yield ours("Prometheus", "bench", "main", version="v3.5.3", **selectors, **fields)
    for number in range(count):
        if number % 20 == 0:
            yield namespace(team(number))
        if number % 10 == 0:
            login = {"username": "u", "password": f"p{number}"}
            yield manifest("v1", "Secret", team(number), f"login-{number}", stringData=login)
            yield rule(number)
        yield monitor(number)


def cluster(count: int) -> Iterator[Object]:
    """As `monitors` with narthex's own fields set, among half as many Secrets of 10 kB that nothing refers to."""
    yield from monitors(
        count,
        alertOverrideSelector={},
        alertOverrideNamespaceSelector={},
        narrowDiscovery=True,
        podDisruptionBudget={},
        shardingStrategy={"stableFrom": 1},
        web={"basicAuthSecret": "web-users"},
    )
    yield web_users()
    yield from map(override, range(0, count, 100))
    yield from (unrelated_secret(number, team(number)) for number in range(0, count, 2))
