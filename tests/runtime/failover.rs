//! Two replicas, of which one writes.

use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Cluster, Namespace, Operator, Request, eventually, object, throughout};
use crate::{grant, sample, spawn};

fn election(name: &str) -> Namespace<'static> {
    let namespace = Cluster::shared().namespace(name);
    grant(&namespace, "role", "get,list,watch,create,update", "leases");
    namespace.apply(object("Prometheus", "main", json!({})));
    namespace
}

fn replica<'a>(namespace: &Namespace<'a>, lease_duration: &str) -> Operator<'a> {
    let flags = ["--leader-elect", "--leader-elect-namespace", &namespace.name];
    let mut operator = spawn(namespace, &[&flags[..], &["--leader-elect-lease-duration", lease_duration]].concat());
    operator.wait_until_ready();
    operator
}

fn leads(operator: &Operator) -> bool {
    sample(operator, "narthex_leader") == Some(1.0)
}

fn change(namespace: &Namespace, title: &str) {
    namespace.patch("prometheus/main", json!({"spec": {"web": {"pageTitle": title}}}));
}

fn has_arrived(namespace: &Namespace, title: &str) -> bool {
    namespace.get("statefulset/prometheus-main")["spec"].to_string().contains(&format!("--web.page-title={title}"))
}

fn deliver(namespace: &Namespace, title: &str) {
    change(namespace, title);
    eventually("the change arrives", || has_arrived(namespace, title));
}

/// For `docs/testing.md`: how long after a signal the audit log has the successor writing the change.
fn print_delay(signal: &str, since: Timestamp, successor: &Operator) {
    let is_it = |write: &Request| write.resource == "statefulsets";
    let write = eventually("the successor wrote it", || successor.writes().into_iter().rfind(is_it));
    let delay = write.time.parse::<Timestamp>().unwrap().duration_since(since);
    println!("{signal}: the next change was written after {:.2} s", delay.as_secs_f64());
}

/// Checks that the writes in the audit log came from these replicas, one after the other.
fn assert_turns(namespace: &Namespace, replicas: &[&Operator]) {
    let writes =
        |(index, replica): (usize, &&Operator)| replica.writes().into_iter().map(move |write| (write.time, index));
    let mut turns: Vec<_> = replicas.iter().enumerate().flat_map(writes).collect();
    turns.sort();
    turns.dedup_by_key(|(_, index)| *index);
    let turns: Vec<_> = turns.into_iter().map(|(_, index)| index).collect();
    assert_eq!(turns, Vec::from_iter(0..replicas.len()), "in {}", namespace.name);
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_stopped() {
    let namespace = election("handover");
    // So long that only a handover can explain a new leader.
    let mut first = replica(&namespace, "1h");
    deliver(&namespace, "one");
    let second = replica(&namespace, "1h");
    assert!(leads(&first) && !leads(&second));

    let since = Timestamp::now();
    first.signal(Signal::TERM);
    eventually("the first has stopped writing", || first.log().contains("no longer leading"));
    deliver(&namespace, "two");
    print_delay("SIGTERM", since, &second);
    assert!(first.terminate().success());
    assert_turns(&namespace, &[&first, &second]);
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_killed_or_frozen() {
    let namespace = election("failover");
    let mut first = replica(&namespace, "15s");
    deliver(&namespace, "one");
    let mut second = replica(&namespace, "15s");
    let since = Timestamp::now();
    first.kill();
    deliver(&namespace, "two");
    print_delay("SIGKILL", since, &second);

    // The frozen leader wakes with a change waiting in its socket, and believing that no time has passed.
    let third = replica(&namespace, "15s");
    let since = Timestamp::now();
    second.signal(Signal::STOP);
    deliver(&namespace, "three");
    print_delay("SIGSTOP", since, &third);
    change(&namespace, "four");
    second.signal(Signal::CONT);
    eventually("it has stepped down", || sample(&second, "narthex_leader") == Some(0.0));
    deliver(&namespace, "five");
    assert_turns(&namespace, &[&first, &second, &third]);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_and_resumes_when_it_can() {
    let namespace = election("renewal");
    let operator = replica(&namespace, "6s");
    deliver(&namespace, "one");

    let role = namespace.get("role/renewal");
    namespace.patch("role/renewal", json!({"rules": []}));
    eventually("it has stepped down", || !leads(&operator));
    change(&namespace, "two");
    throughout(2, "it writes nothing", || !has_arrived(&namespace, "two"));

    // A replica that starts without the permission says which it needs.
    let mut refused = spawn(&namespace, &["--leader-elect", "--leader-elect-namespace=renewal"]);
    assert_eq!(eventually("it gives up", || refused.exit_status()).code(), Some(2));
    assert!(refused.log().contains("leases.coordination.k8s.io in namespace renewal"), "{}", refused.log());

    namespace.patch("role/renewal", json!({"rules": role["rules"]}));
    eventually("the change that it held back arrives", || has_arrived(&namespace, "two"));
}
