//! The sidecar as a process, with folders for volumes and a loopback server in the place of Prometheus.

mod pod;
#[path = "../support/mod.rs"]
pub mod support;
#[path = "../runtime/tls.rs"]
mod tls;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use pod::{CONFIG, Pod, gzip, serve, sha256};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use sha2::{Digest, Sha256};
use support::{equal, eventually, run, throughout, tool};
use tls::{curl, write_certificate};

#[test]
fn as_an_init_container_it_writes_the_configuration_and_exits() {
    let pod = Pod::new("");
    let members = ["pod: $(POD_", "NAME) $(STATEFULSET_ORDINAL_NUMBER)", " $(SHARD) $(UNSET) $1"].map(gzip).concat();
    pod.update("config", &[(CONFIG, &members)]);
    run(pod.command().arg("--watch-interval=0").env("SHARD", "3"), "").success();
    assert_eq!(pod.output(), "pod: prometheus-k8s-12 12 3 $(UNSET) $1");

    pod.update("config", &[(CONFIG, b"p")]);
    run(pod.command().arg("--watch-interval=0"), "").success();
    assert_eq!(pod.output(), "p");

    pod.update("config", &[(CONFIG, &members[..members.len() - 4])]);
    assert_eq!(run(pod.command().arg("--watch-interval=0"), "").code, Some(1));
    assert_eq!((pod.output(), pod.seen()), ("p".into(), vec![]), "a truncated file replaces nothing");
}

#[test]
fn an_update_of_several_volumes_is_one_reload_and_an_idle_one_is_none() {
    let pod = Pod::new("first");
    // A longer quiet period than the default, in case this thread is slow.
    let mut sidecar = pod.start(&["--delay-interval=500ms"]);
    sidecar.wait_for(&gzip("first"));

    pod.update("rules", &[("b.yaml", b"2"), ("a.yaml", b"1")]);
    pod.configure("second");
    let report = sidecar.wait_for(&gzip("second"));
    let rules = [b"a.yaml\0", &Sha256::digest("1")[..], b"b.yaml\0", &Sha256::digest("2")[..]].concat();
    assert_eq!(report["loaded"]["dirs"]["rules"], sha256(&rules));

    pod.configure("second");
    throughout(1, "nothing more is reloaded", || equal(pod.seen(), ["first", "second"]));
    pod.update("rules", &[]);
    eventually("a change of rules alone is reloaded", || equal(pod.seen(), ["first", "second", "second"]));

    let metrics = sidecar.get("/metrics");
    assert!(metrics.contains("\nreloader_last_reload_successful 1\n"), "{metrics}");
    run(tool("promtool").args(["check", "metrics"]), &metrics).success();
    kill_process(Pid::from_child(&sidecar.child), Signal::TERM).unwrap();
    assert!(sidecar.child.wait().unwrap().success());
}

#[test]
fn a_refused_configuration_is_reported_without_its_values_and_the_last_good_one_is_put_back() {
    let pod = Pod::new("good");
    let sidecar = pod.start(&["--log-level=all"]);
    sidecar.wait_for(&gzip("good"));

    pod.configure("broken sesame");
    let report = eventually("it has failed", || Some(sidecar.report()).filter(|report| !report["failed"].is_null()));
    assert_eq!(report["failed"]["inputs"]["config"], sha256(&gzip("broken sesame")));
    assert_eq!(report["loaded"]["config"], sha256(&gzip("good")));
    assert!(report["failed"]["error"].as_str().unwrap().contains("line 1: cannot read"), "{report}");
    eventually("it is retried", || pod.seen().len() > 3);
    eventually("a restarting server would find the good one", || equal(pod.output(), "good"));
    assert!(sidecar.get("/metrics").contains("\nreloader_last_reload_successful 0\n"));
    assert!(!format!("{report}{}", sidecar.log()).contains("sesame"));

    drop(sidecar);
    let sidecar = pod.start(&[]);
    eventually("it has failed again", || !sidecar.report()["failed"].is_null());
    eventually("the good one has outlived the sidecar", || equal(pod.output(), "good"));
    pod.configure("good");
    sidecar.wait_for(&gzip("good"));
}

#[test]
fn going_back_after_a_refusal_reloads_the_files_that_loaded_before() {
    let pod = Pod::new("good");
    let sidecar = pod.start(&[]);
    sidecar.wait_for(&gzip("good"));
    pod.configure("broken");
    eventually("it is refused", || sidecar.report()["failed"]["cause"] == "refused");

    // Prometheus keeps those parts of a refused configuration that it could apply.
    pod.configure("good");
    let report = sidecar.wait_for(&gzip("good"));
    assert_eq!((pod.seen().last().unwrap().as_str(), &report["reloading"]), ("good", &json!(false)));
}

#[test]
fn trouble_that_says_nothing_about_the_files_is_no_refusal() {
    let answering = |status| serve(move |_| Some((status, String::new())));
    let runs = json!({"data": {"reloadConfigSuccess": true, "lastConfigTime": "2020-01-01T00:00:00Z"}});
    let runs = serve(move |_| Some((200, runs.to_string())));
    let nobody = format!("--process-executable-name={:016x}", fastrand::u64(..));
    let by_signal = |server| format!("--reload-method=signal {nobody} --runtimeinfo-url=http://{server}/");
    for (flags, error) in [
        (format!("--reload-url=http://{}/", answering(401)), "401"),
        (format!("--reload-url=http://{}/", answering(404)), "404"),
        (by_signal(answering(500)), "500"),
        (by_signal(runs), "no process is called"),
        ("--config-envsubst-file=absent/prometheus.yaml".into(), "cannot write"),
    ] {
        let pod = Pod::new("any");
        let sidecar = pod.start(&Vec::from_iter(flags.split(' ')));
        let failed = eventually("it fails", || Some(sidecar.report()["failed"].take()).filter(|it| !it.is_null()));
        assert!(failed["cause"] == "other" && failed["error"].as_str().unwrap().starts_with(error), "{failed}");
    }
}

#[test]
fn a_server_that_is_down_is_offered_both_configurations_in_turn() {
    let pod = Pod::new("good");
    let sidecar = pod.start(&["--retry-interval=300ms"]);
    sidecar.wait_for(&gzip("good"));
    pod.configure("crash");
    eventually("the server has stopped", || sidecar.log().contains("cannot connect"));
    for expected in ["good", "crash", "good"] {
        eventually("it has its turn", || equal(pod.output(), expected));
    }
    assert!(sidecar.report()["failed"].is_null(), "nothing has been refused");
    assert_eq!(sidecar.report()["reloading"], true, "nobody knows what the server runs");
}

#[test]
fn a_split_configuration_is_applied_only_as_a_whole() {
    let pod = Pod::new("small");
    let sidecar = pod.start(&[]);
    sidecar.wait_for(&gzip("small"));

    let [one, two, spare] = ["one, ", "two", "spare"].map(gzip);
    let [one_name, two_name, spare_name] = [&one, &two, &spare].map(|part| format!("part-{}.gz", sha256(part)));
    let (manifest_name, manifest) = (format!("{CONFIG}.parts"), format!("{one_name}\n{two_name}\n"));
    let whole = [(&*manifest_name, manifest.as_bytes()), (&one_name, &one), (&two_name, &two)];

    pod.update("config", &whole[..2]);
    eventually("it waits for the other part", || sidecar.log().contains(&two_name));
    assert!(sidecar.report()["failed"].is_null());
    pod.update("config", &[whole[0], whole[1], (&two_name, &spare)]);
    eventually("a wrong part is reported", || sidecar.report()["failed"]["error"].to_string().contains(&two_name));
    pod.update("config", &whole);
    let before = sidecar.wait_for(manifest.as_bytes());

    pod.update("config", &[&whole[..], &[(&*spare_name, &spare[..])]].concat());
    eventually("a part of the next configuration is noticed", || sidecar.report() != before);
    assert_eq!(pod.seen(), ["small", "one, two"]);
}

#[test]
fn a_password_in_the_reload_url_is_sent_and_not_logged() {
    let expected = format!("authorization: Basic {}", BASE64_STANDARD.encode("me:s@same+1"));
    let server = serve(move |head| Some((if head.contains(&expected) { 200 } else { 401 }, String::new())));
    let pod = Pod::new("any");
    let sidecar = pod.start(&["--log-level=all", &format!("--reload-url=http://me:s%40same+1@{server}/-/reload")]);
    sidecar.wait_for(&gzip("any"));
    assert!(!sidecar.log().contains("same"));
}

#[test]
fn the_signal_method_sends_sighup_and_waits_for_its_effect() {
    let pod = Pod::new("any");
    // A name that no other process has, and longer than Linux keeps. It ends at SIGHUP, or with its input.
    let name = format!("{:016x}-server", fastrand::u64(..));
    std::os::unix::fs::symlink("/bin/sh", pod.path(&name)).unwrap();
    // Under nohup it would inherit that the signal is ignored.
    let mut shell = Command::new("env");
    let mut process = shell.arg("--default-signal=HUP").arg(pod.path(&name)).stdin(Stdio::piped()).spawn().unwrap();
    let server = serve(move |_| {
        let was_signalled = process.try_wait().unwrap().and_then(|end| end.signal()) == Some(Signal::HUP.as_raw());
        let time = format!("2020-01-01T00:00:0{}Z", u8::from(was_signalled));
        Some((200, json!({"data": {"reloadConfigSuccess": true, "lastConfigTime": time}}).to_string()))
    });
    let (name, url) = (format!("--process-executable-name={name}"), format!("--runtimeinfo-url=http://{server}/"));
    pod.start(&["--reload-method=signal", &name, &url]).wait_for(&gzip("any"));
    assert!(pod.seen().is_empty());
}

#[test]
fn the_web_configuration_gives_it_tls_and_headers() {
    let pod = Pod::new("any");
    let [server, client] = ["server", "client"].map(|name| write_certificate(&pod.path(name)));
    let config = "
        tls_server_config: {cert_file: server.crt, key_file: server.key, min_version: TLS13,
          client_auth_type: VerifyClientCertIfGiven, client_ca_file: client.crt}
        http_server_config: {headers: {X-Frame-Options: deny}}";
    fs::write(pod.path("web.yaml"), config).unwrap();
    let sidecar = pod.start(&["--web-config-file=web.yaml"]);
    let url = format!("https://{}/healthz", sidecar.address);
    let get = |options: &[&str]| run(curl().args(["--include", "--cacert", &server[0], &url]).args(options), "");

    assert!(get(&[]).success().contains("x-frame-options: deny"));
    get(&["--cert", &client[0], "--key", &client[1]]).success();
    assert_ne!(get(&["--cert", &server[0], "--key", &server[1]]).code, Some(0));
    assert_ne!(get(&["--tls-max", "1.2"]).code, Some(0));

    // Another sidecar can reload a server whose certificate it does not know: here, this one.
    let other = Pod::new("any");
    let other = other.start(&[&format!("--reload-url={url}")]);
    eventually("it has an answer", || other.log().contains("405"));
}
