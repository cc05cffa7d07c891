"""What the configuration costs the real Prometheus that runs it, by default and with narrow discovery.

The load is 500 applications of four pods in 50 namespaces, each with a Service and a ServiceMonitor. Every fifth monitor
looks in all namespaces. One pod a second changes readiness. The pods' addresses are the lab's own, and nothing listens
there.
"""

import contextlib
import gzip
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import kube
import load
from harness import Figures, Operator, config_parts, http_request, memory_mib, seconds_until

APPS, PODS, CHURN_S, SETTLE_S = 500, 4, 60, 15
PORTS = [{"name": "metrics", "port": 9}]
PROXY_PORT, PROMETHEUS = 18001, "127.0.0.1:19090"
NARROW = Path("examples/large-cluster/narrow-discovery.json")


def of_app(app: int, kind: str, suffix: str = "", **body: object) -> kube.Object:
    item = load.manifest("v1", kind, f"cost-{app // 10}", f"app-{app}{suffix}", **body)
    item["metadata"]["labels"] = {"app": f"app-{app}"}
    return item


def pod(app: int, replica: int) -> kube.Object:
    container = {"name": "app", "image": "app", "ports": [{"name": "metrics", "containerPort": 9}]}
    return of_app(app, "Pod", f"-{replica}", spec={"containers": [container]})


def endpoints(app: int, ready: int) -> kube.Object:
    """By hand, since Kubernetes lists no pod that is on no node."""
    addresses = []
    for replica in range(PODS):
        meta = pod(app, replica)["metadata"]
        target = {"kind": "Pod", "name": meta["name"], "namespace": meta["namespace"]}
        addresses.append({"ip": "10.250.{}.{}".format(*divmod(app * PODS + replica + 1, 256)), "targetRef": target})
    subset = {"addresses": addresses[:ready], "notReadyAddresses": addresses[ready:], "ports": PORTS}
    return of_app(app, "Endpoints", subsets=[subset])


def endpoints_path(app: int) -> str:
    return f"/api/v1/namespaces/cost-{app // 10}/endpoints"


def monitor(app: int) -> kube.Object:
    spec: kube.Object = {"selector": {"matchLabels": {"app": f"app-{app}"}}, "endpoints": [{"port": "metrics"}]}
    if app % 5 == 0:
        spec["namespaceSelector"] = {"any": True}
    return load.ours("ServiceMonitor", f"cost-{app // 10}", f"app-{app}", **spec)


def prometheus(**fields: object) -> kube.Object:
    server = {"host": f"http://127.0.0.1:{PROXY_PORT}"}
    spec: kube.Object = {"version": "v3.5.3", "scrapeInterval": "30m", "apiserverConfig": server}
    spec |= {"serviceMonitorSelector": {}, "serviceMonitorNamespaceSelector": {}}
    return load.ours("Prometheus", "bench", "main", **spec, **fields)


def create_load() -> None:
    teams = [f"cost-{team}" for team in range(APPS // 10)]
    kube.create_all(map(load.namespace, ["bench", *teams]))
    # A pod is refused until its namespace has its default account.
    accounts = "/api/v1/serviceaccounts?fieldSelector=metadata.name=default"
    seconds_until(lambda: {it["metadata"]["namespace"] for it in kube.call("GET", accounts)["items"]} >= set(teams))
    kube.create_all(pod(app, replica) for app in range(APPS) for replica in range(PODS))
    for app in range(APPS):
        kube.call("POST", endpoints_path(app), endpoints(app, PODS))
    kube.create_all(of_app(app, "Service", spec={"clusterIP": "None", "ports": PORTS}) for app in range(APPS))
    kube.create_all([*map(monitor, range(APPS)), prometheus()])


@contextlib.contextmanager
def running(*command: str) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def total(address: str, metric: str, having: str = "") -> int:
    """The sum of a metric's series, or zero while the server is starting."""
    try:
        lines = http_request(f"http://{address}/metrics").splitlines()
    except OSError:
        return 0
    return int(sum(float(line.split()[-1]) for line in lines if line.startswith(metric + "{") and having in line))


def watches() -> int:
    kinds = (f'resource="{kind}"' for kind in ("endpoints", "services", "pods"))
    return sum(total(f"127.0.0.1:{PROXY_PORT}", "apiserver_longrunning_requests", kind) for kind in kinds)


def cost(name: str, folder: Path) -> Figures:
    (config,) = config_parts()
    text = gzip.decompress(config).decode().replace("$(SHARD)", "0").replace("$(POD_NAME)", "prometheus-main-0")
    (folder / "prometheus.yaml").write_text(text)
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/{name}"]
    time.sleep(SETTLE_S)  # For the watches of the last process to end.
    others = watches()
    with running("prometheus", *flags, f"--web.listen-address={PROMETHEUS}") as pid:
        cpu_clock = (~pid << 3) | 2
        time.sleep(SETTLE_S)
        seconds_until(lambda: total(PROMETHEUS, "prometheus_target_scrape_pool_targets") == APPS * PODS)
        time.sleep(SETTLE_S)
        cpu_before, start = time.clock_gettime(cpu_clock), time.monotonic()
        for second in range(CHURN_S):
            app = second // 2 * 17 % APPS
            kube.call("PATCH", f"{endpoints_path(app)}/app-{app}", endpoints(app, PODS - 1 + second % 2))
            time.sleep(1)
        cores = (time.clock_gettime(cpu_clock) - cpu_before) / (time.monotonic() - start)
        yield f"{name}: targets", total(PROMETHEUS, "prometheus_target_scrape_pool_targets")
        yield f"{name}: discovered", total(PROMETHEUS, "prometheus_sd_discovered_targets")
        yield f"{name}: CPU under churn, millicores", round(cores * 1000)
        yield f"{name}: peak memory, MiB", memory_mib(pid, "VmHWM")
        yield f"{name}: watches", watches() - others


def measure(binary: str) -> Figures:
    subprocess.run(["ip", "route", "replace", "local", "10.250.0.0/16", "dev", "lo"], check=True)
    create_load()
    with tempfile.TemporaryDirectory() as folder, running("kubectl", "proxy", f"--port={PROXY_PORT}"):
        with Operator(binary) as operator:
            operator.seconds_until_config("job_name: serviceMonitor/", APPS)
        yield from cost("default", Path(folder))

        kube.update(prometheus(**json.loads(NARROW.read_text())))
        with Operator(binary) as operator:
            operator.seconds_until_config("namespaces:", APPS)
        yield from cost("narrowed", Path(folder))
