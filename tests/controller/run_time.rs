//! The statuses and metrics follow real servers, which run in the cluster's network behind Pod objects.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{Cluster, Namespace, condition, equal, eventually, items, narthex, object, run, throughout};
use crate::{alertmanager_config, make_ready, operator_for, wait_for_status};

/// A pod's port is fixed, so each test has an address of its own.
const IP: &str = "127.0.15.1";
const PAGING_IP: &str = "127.0.15.2";
const RULES: &str = "prometheusrule/shop";
const JOB: &str = "scrapeconfig/shop";
const ROUTES: &str = "alertmanagerconfig/shop";

/// Killed with the value.
struct Server(Child);

impl Server {
    /// It gets the rule files that the operator has published.
    fn prometheus(team: &Namespace, folder: &Path, ip: &str, mut config: Value) -> Self {
        for (name, text) in team.get("configmap/prometheus-main-rulefiles-0")["data"].as_object().unwrap() {
            fs::write(folder.join(name), text.as_str().unwrap()).unwrap();
        }
        config["global"] =
            json!({"scrape_interval": "1s", "evaluation_interval": "1s", "external_labels": {"cluster": "eu"}});
        config["rule_files"] = json!([format!("{}-*.yaml", team.name)]);
        fs::write(folder.join("config"), config.to_string()).unwrap();
        let mut command = team.cluster.tool("prometheus");
        command.args(["--config.file=config", "--storage.tsdb.path=data", "--rules.alert.resend-delay=1s"]);
        command.arg(format!("--web.listen-address={ip}:9090")).current_dir(folder).stderr(Stdio::null());
        let server = Self(command.spawn().unwrap());
        make_ready(team, "pod/prometheus-main-0", ip);
        server
    }

    /// It gets the configuration that the operator has published.
    fn alertmanager(team: &Namespace, folder: &Path, ip: &str) -> Self {
        fs::write(folder.join("routes"), alertmanager_config(team)).unwrap();
        // Debian's Alertmanager reads its templates from /usr/share, and the lab unpacks them elsewhere.
        let script =
            r#"mount --bind "$(dirname "$(realpath "$(command -v "$0")")")/../share" /usr/share && exec "$0" "$@""#;
        let mut command = team.cluster.tool("unshare");
        command.args(["--mount", "sh", "-c", script, "alertmanager", "--config.file=routes", "--storage.path=state"]);
        command.args(["--cluster.listen-address=", "--enable-feature=receiver-name-in-metrics"]);
        command.arg(format!("--web.listen-address={ip}:9093")).current_dir(folder).stderr(Stdio::null());
        let server = Self(command.spawn().unwrap());
        eventually("it is ready", || team.cluster.try_http_get(&format!("{ip}:9093"), "/-/ready"));
        make_ready(team, "pod/alertmanager-main-0", ip);
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Stands for whatever a server sends to.
fn answer_all(ip: &str, port: u16, status: u16) {
    let answer = move |mut stream: TcpStream| {
        let mut reader = BufReader::new(&stream);
        let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
        io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
        write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    };
    let listener = TcpListener::bind((ip, port)).unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(stream)));
}

fn binding(team: &Namespace, object: &str) -> Value {
    team.get(object)["status"]["bindings"][0].clone()
}

/// For each panel of a dashboard, the sum of what its first query gives in this namespace.
fn panel_totals(team: &Namespace, ip: &str, name: &str) -> Vec<f64> {
    let dashboard: Value = serde_json::from_str(&run(narthex().args(["dashboards", name]), "").success()).unwrap();
    let total = |panel: &Value| {
        let query =
            panel["targets"][0]["expr"].as_str().unwrap().replace("$workload", ".*").replace("$namespace", &team.name);
        let query: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let answer = team.cluster.try_http_get(&format!("{ip}:9090"), &format!("/api/v1/query?query={query}"));
        let answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();
        items(&answer["data"]["result"]).iter().map(|it| it["value"][1].as_str().unwrap().parse::<f64>().unwrap()).sum()
    };
    items(&dashboard["panels"]).iter().map(total).collect()
}

/// Waits until each of these alerts has a step with this link and state, whose finding has this text.
#[track_caller]
fn wait_for_steps(team: &Namespace, expected: &[[&str; 4]]) -> Value {
    eventually("each alert's way is known", || {
        let paging = binding(team, RULES)["paging"].take();
        for [alert, link, state, text] in expected {
            let ways = items(&paging["alerts"]).iter().filter(|way| way["alert"] == *alert);
            let mut steps = ways.flat_map(|way| items(&way["steps"])).filter(|it| it["link"] == *link);
            if !steps.any(|step| step["state"] == *state && step["finding"].as_str().unwrap().contains(text)) {
                return Err(format!("{alert} lacks {link} {state} {text:?} in {paging}"));
            }
        }
        Ok(paging)
    })
}

#[test]
fn each_break_between_a_rule_and_alertmanager_shows_and_nothing_outlasts_the_server() {
    let team = Cluster::shared().namespace("run-time");
    let (operator, folder) = (operator_for(&team, &[]), tempfile::tempdir().unwrap());
    let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
    let alerting = json!({"alertmanagers": [{"name": "main", "port": "web"}]});
    let store = json!([{"url": format!("http://{IP}:9093/write"), "name": "store"}]);
    let spec = json!({"ruleSelector": {}, "scrapeConfigSelector": {}, "alerting": alerting, "remoteWrite": store});
    team.apply(object("Prometheus", "main", spec));
    team.apply(object("ScrapeConfig", "large", json!({})));
    team.apply(object("ScrapeConfig", "shop", json!({})));
    let twins = r#"label_replace(vector(1), "a", "b", "", "") or vector(1)"#;
    let rules = json!([
        {"alert": "Always", "expr": "vector(1)"},
        {"record": "broken", "expr": format!("vector(1) + on() ({twins})")},
        {"alert": "Never", "expr": "vector(1) > 1"},
    ]);
    team.apply(object("PrometheusRule", "shop", json!({"groups": [{"name": "g", "rules": rules}]})));
    wait_for_status(&team, RULES, "accepted", "True");

    let job = |name: &str, limit: u32| {
        let targets = json!([{"targets": [format!("{IP}:9090")]}]);
        json!({"job_name": format!("scrapeConfig/run-time/{name}"), "static_configs": targets, "sample_limit": limit})
    };
    let mut config = json!({
        "scrape_configs": [job("shop", 0), job("large", 3), {"job_name": "narthex", "static_configs": [{"targets": [operator.address]}]}],
        "alerting": {"alertmanagers": [{"file_sd_configs": [{"files": ["found.json"], "refresh_interval": "1s"}]}]},
        "remote_write": store,
    });
    config["scrape_configs"][1]["metric_relabel_configs"] = json!([{
        "action": "keep", "source_labels": ["__name__"], "regex": "go_(info|threads|goroutines)|prometheus_(ready|build_info)",
    }]);
    // Prometheus exposes more series as it is used, which would be news for the status.
    config["scrape_configs"][0]["metric_relabel_configs"] =
        config["scrape_configs"][1]["metric_relabel_configs"].clone();
    config["remote_write"][0]["queue_config"] = json!({"batch_send_deadline": "1s"});
    let server = Server::prometheus(&team, folder.path(), IP, config);

    let expect = |kind: &str, expected: [&str; 2]| {
        eventually("the condition follows", || {
            let found = condition(&team.get("prometheus/main"), kind).clone();
            equal([found["status"].clone(), found["reason"].clone()], expected)
        })
    };
    let expect_alerting = |expected| expect("AlertmanagerLive", expected);
    let metrics = || operator.try_http_get("/metrics").unwrap();
    let observed = r#"narthex_workload_observed{workload="run-time/main",kind="Prometheus",topic="rules"}"#;
    expect_alerting(["False", "NoAlertmanagerFound"]);
    wait_for_steps(&team, &[["Always", "alertmanager", "Broken", "finds no Alertmanager"]]);
    write("found.json", json!([{"targets": [format!("{IP}:9093")]}]).to_string());

    wait_for_status(&team, RULES, "reason", "broken in group g: found duplicate series");
    eventually("the rules are counted", || {
        let counts = team.get(RULES)["status"]["rules"].take();
        equal((&counts["summary"], &counts["firing"]), (&json!("2/3"), &json!(1)))
    });
    eventually("the target is up", || team.kubectl(&["get", JOB]).contains("1/1"));
    wait_for_status(&team, "scrapeconfig/large", "reason", "exceeded: the limit is 3, and the target has about 5");
    let failing = r#"narthex_rules{workload="run-time/main",rule_namespace="run-time",rule="shop",health="err"} 1"#;
    for line in [failing, &format!("{observed} 1"), "narthex_rules_firing{", "narthex_monitor_targets{"] {
        assert!(metrics().contains(line), "{line}");
    }
    eventually("the status and the panels have its cost", || {
        equal(&team.get(JOB)["status"]["targets"]["series"], &json!(10))?;
        let totals = panel_totals(&team, IP, "cost");
        equal((&totals[..8], totals[8] > 0.0), (&[15.0, 15.0, 0.0, 0.0, 15.0, 0.0, 15.0, 0.0][..], true))?;
        equal(&totals[9..], [15.0, 0.0])
    });
    // The API server proxies to no loopback address, so this is what a tenant sees.
    let explained = run(team.cluster.narthex().args(["explain", "-n", &team.name, RULES]), "");
    let says = "BROKEN  healthy     broken in group g: found duplicate series";
    assert!(explained.code == Some(1) && explained.stdout.contains(says), "{explained:?}");

    expect_alerting(["False", "SendingFails"]);
    expect("RemoteWriteKeepingUp", ["False", "FallingBehind"]);
    let explained = run(team.cluster.narthex().args(["explain", "-n", &team.name, "prometheus/main"]), "").stdout;
    assert!(explained.contains("BROKEN  remoteWrite"), "{explained}");
    answer_all(IP, 9093, 200);
    expect_alerting(["True", "AlertsDelivered"]);
    expect("RemoteWriteKeepingUp", ["True", "KeepingUp"]);
    wait_for_steps(&team, &[["Always", "alertmanager", "Ok", ""], ["Always", "route", "Unknown", "none whose pods"]]);
    let writes = operator.writes().len();
    throughout(11, "nothing is written", || equal(operator.writes().split_off(writes), []));

    drop(server);
    expect_alerting(["Unknown", "NotObserved"]);
    expect("RemoteWriteKeepingUp", ["Unknown", "NotObserved"]);
    for object in [RULES, JOB] {
        let status = wait_for_status(&team, object, "reason", "state unknown in run-time/main: pod prometheus-main-0");
        assert!(status["rules"].is_null() && status["targets"].is_null(), "{status}");
        assert!(status["bindings"][0]["paging"].is_null(), "{status}");
        team.wait_for(object, "Ready", "True");
    }
    let metrics = metrics();
    assert!(metrics.contains(&format!("{observed} 0")));
    assert!(!metrics.contains("narthex_rules{") && !metrics.contains("narthex_monitor_targets{"));
}

#[test]
fn each_break_between_alertmanager_and_a_person_shows_and_blocks_no_deployment() {
    let team = Cluster::shared().namespace("paging");
    let (operator, folder) = (operator_for(&team, &[]), tempfile::tempdir().unwrap());
    let alerting = json!({"alertmanagers": [{"name": "main", "port": "web"}]});
    let spec = json!({"ruleSelector": {}, "alerting": alerting, "enforcedNamespaceLabel": "namespace"});
    team.apply(object("Prometheus", "main", spec));
    team.apply(object("Alertmanager", "main", json!({"alertmanagerConfigSelector": {}})));
    let named = |name: &str| json!([{"name": "alertname", "value": name}]);
    let hook = |port: u16| json!([{"url": format!("http://{PAGING_IP}:{port}/")}]);
    let routes = json!({
        "route": {"receiver": "pager", "groupBy": ["alertname"], "groupWait": "1s", "groupInterval": "2s", "routes": [
            {"matchers": named("Refused"), "receiver": "gone"},
            {"matchers": [{"name": "team", "value": "none"}, {"name": "cluster", "value": "eu"}], "receiver": "null"},
            {"matchers": named("Muted"), "muteTimeIntervals": ["always"]},
        ]},
        "receivers": [{"name": "pager", "webhookConfigs": hook(8000)}, {"name": "gone", "webhookConfigs": hook(8001)}, {"name": "null"}],
        "inhibitRules": [{"sourceMatch": named("Paged"), "targetMatch": named("Inhibited")}],
        "muteTimeIntervals": [{"name": "always", "timeIntervals": [{
            "times": [{"startTime": "00:00", "endTime": "24:00"}], "weekdays": ["sunday:saturday"], "daysOfMonth": [{"start": 1, "end": -1}],
        }]}],
    });
    team.apply(object("AlertmanagerConfig", "shop", routes));
    let firing = ["Paged", "Refused", "Dropped", "Silenced", "Inhibited", "Muted"];
    let mut rules = Vec::from(firing.map(|name| json!({"alert": name, "expr": "vector(1)"})));
    rules.extend([
        json!({"alert": "Nowhere", "expr": "vector(1)", "labels": {"team": "none"}}),
        json!({"alert": "Watchdog", "expr": "vector(1)", "labels": {"team": "none", "severity": "none"}}),
        json!({"alert": "Typo", "expr": r#"sum(up{job="nartex"}) == 0"#}),
        json!({"alert": "Idle", "expr": r#"sum(up{job="narthex"}) > 9"#}),
    ]);
    team.apply(object("PrometheusRule", "shop", json!({"groups": [{"name": "g", "rules": rules}]})));
    for object in [RULES, ROUTES] {
        wait_for_status(&team, object, "accepted", "True");
    }

    answer_all(PAGING_IP, 8000, 200);
    answer_all(PAGING_IP, 8001, 404);
    let (address, alertmanager) = (format!("{PAGING_IP}:9093"), Server::alertmanager(&team, folder.path(), PAGING_IP));
    let silence = json!({
        "matchers": [{"name": "alertname", "value": "Silenced", "isRegex": false}], "createdBy": "a", "comment": "b",
        "startsAt": "2000-01-01T00:00:00Z", "endsAt": "2200-01-01T00:00:00Z",
    });
    team.cluster.try_http("POST", &address, "/api/v2/silences", &silence.to_string()).unwrap();
    let scraped = json!([{"targets": [operator.address], "labels": {"namespace": "paging"}}]);
    let config = json!({
        "scrape_configs": [{"job_name": "narthex", "static_configs": scraped}],
        "alerting": {
            "alert_relabel_configs": [{"action": "drop", "source_labels": ["alertname"], "regex": "Dropped"}],
            "alertmanagers": [{"static_configs": [{"targets": [address]}]}],
        },
    });
    let _prometheus = Server::prometheus(&team, folder.path(), PAGING_IP, config);

    let steps = [
        ["Paged", "alertmanager", "Ok", "Alertmanager paging/main"],
        ["Paged", "route", "Ok", "receiver paging/shop/pager, by its namespace"],
        ["Paged", "notifications", "Ok", "webhook"],
        ["Refused", "notifications", "Broken", "4xx"],
        ["Dropped", "labels", "Broken", "drops it"],
        ["Silenced", "silence", "Broken", "until 2200"],
        ["Inhibited", "inhibition", "Broken", "by Paged"],
        ["Muted", "mute", "Broken", "paging/shop/always"],
        ["Nowhere", "receiver", "Broken", "paging/shop/null notifies nobody"],
        ["Watchdog", "receiver", "Intended", ""],
        ["Typo", "series", "Broken", "the label job has other values"],
        ["Idle", "series", "Ok", "every selector"],
        ["Idle", "notifications", "Ok", ""],
    ];
    let paging = wait_for_steps(&team, &steps);
    assert_eq!(json!([paging["total"], paging["broken"], paging["unreached"]]), json!([10, 7, 6]));
    wait_for_status(&team, RULES, "reason", "Dropped fires and reaches nobody");
    wait_for_status(&team, ROUTES, "reason", "receiver gone: the last notification by webhook failed");
    for object in [RULES, ROUTES] {
        team.wait_for(object, "Ready", "True");
    }

    eventually("the panels show it", || {
        equal(panel_totals(&team, PAGING_IP, "alerts"), [8, 0, 6, 1, 0, 6, 6, 0, 1, 0].map(f64::from))
    });
    let of_tenant = || [RULES, ROUTES].map(|object| team.get(object)["metadata"]["resourceVersion"].take());
    eventually("the statuses have settled", || {
        let is_known = |it: &Value| it["state"] != "Pending";
        team.get(RULES)["status"]["rules"]["summary"] == "10/10"
            && items(&binding(&team, ROUTES)["notifications"]["receivers"]).iter().all(is_known)
    });
    let settled = of_tenant();
    throughout(11, "a receiver that goes on failing costs no write", || equal(of_tenant(), settled.clone()));

    // A receiver that is edited while no operator runs does not stay green.
    drop(operator);
    let edit = json!([{"op": "replace", "path": "/spec/receivers/0/webhookConfigs", "value": hook(8001)}]);
    team.kubectl(&["patch", ROUTES, "--type=json", "-p", &edit.to_string()]);
    // The reload that the edit would bring starts the counters again.
    team.cluster.try_http("POST", &address, "/-/reload", "").unwrap();
    let operator = operator_for(&team, &[]);
    wait_for_steps(&team, &[["Paged", "notifications", "Pending", ""], ["Refused", "notifications", "Broken", "4xx"]]);

    drop(alertmanager);
    let status = wait_for_status(&team, ROUTES, "reason", "state unknown in paging/main: pod alertmanager-main-0");
    assert!(status["bindings"][0]["notifications"].is_null(), "{status}");
    wait_for_steps(&team, &[["Paged", "alertmanager", "Broken", "has taken"]]);
    assert!(!operator.try_http_get("/metrics").unwrap().contains("narthex_failing_receiver{"));
}
