//! What each namespace and monitor costs: the figures of `narthex top`, over time.

use serde_json::Value;

use super::grafana::{self, Panel, variable};

const CHOSEN: &str = r#"workload=~"$workload", monitor_namespace=~"$namespace""#;
const MONITOR: &str = "kind, monitor_namespace, monitor";
const NAMESPACE_LEGEND: &str = "{{monitor_namespace}}";
const MONITOR_LEGEND: &str = "{{monitor_namespace}}/{{monitor}}";

pub fn dashboard(uid: &str) -> Value {
    let [series, samples, churn, discovered] =
        ["series", "samples_per_second", "series_churn", "discovered_targets"].map(|name| by_monitor(name, ""));
    let kept = by_monitor("targets", ", health");
    let by_namespace = |query: &str| format!("sum by (monitor_namespace) ({query})");
    let top = |query: &str| format!("topk(20, {query})");
    let held = r#"group by (kind, object_namespace, name) (narthex_rejected_object{code="OverBudget", object_namespace=~"$namespace"})"#;
    let used = format!(
        "sum by (workload, monitor_namespace) (max by (workload, {MONITOR}) (narthex_monitor_series{{{CHOSEN}}})) \
         / min by (workload, monitor_namespace) (narthex_series_budget{{{CHOSEN}}})"
    );
    let rule_time = r#"sum by (rule_namespace, rule) (max by (workload, rule_namespace, rule) (narthex_rules_evaluation_seconds{workload=~"$workload", rule_namespace=~"$namespace"}))"#;

    let rows = vec![
        vec![
            Panel::stat("Series", "short", &format!("sum({series})")),
            Panel::stat("Samples a second", "short", &format!("sum({samples})")),
            Panel::stat("New series in ten minutes", "short", &format!("sum({churn})")),
            Panel::stat("Monitors held back", "short", &format!("count({held}) or vector(0)")).colours("green", "red"),
        ],
        vec![
            Panel::graph("Series by namespace", "short", &[(&top(&by_namespace(&series)), NAMESPACE_LEGEND)]),
            Panel::graph("Budget used", "percentunit", &[(&used, "{{monitor_namespace}} in {{workload}}")])
                .described("Of the smallest budget of series that the policy gives the namespace."),
        ],
        vec![
            Panel::graph("Series by monitor", "short", &[(&top(&series), MONITOR_LEGEND)]),
            Panel::graph("Churn by monitor", "short", &[(&top(&churn), MONITOR_LEGEND)])
                .described("Series that were new in the last ten minutes."),
            Panel::graph("Rule evaluation time", "s", &[(&top(rule_time), "{{rule_namespace}}/{{rule}}")]),
        ],
        vec![
            Panel::table(
                "Monitors",
                &[
                    (&series, "series"),
                    (&samples, "samples/s"),
                    (&churn, "churn"),
                    (&kept, "kept"),
                    (&discovered, "discovered"),
                ],
            )
            .described("`narthex top KIND/NAME` names the metrics that weigh most."),
            Panel::table("Which monitors are held back", &[(held, "")])
                .described("The object's status says what to do."),
        ],
    ];
    let variables = vec![
        variable("workload", "Prometheus", "workload", "narthex_monitor_targets"),
        variable("namespace", "Namespace", "monitor_namespace", r#"narthex_monitor_targets{workload=~"$workload"}"#),
    ];
    grafana::dashboard(uid, "narthex / Cost", variables, rows)
}

/// Around a change of leader two replicas report the same figures.
fn by_monitor(name: &str, more_labels: &str) -> String {
    format!("sum by ({MONITOR}) (max by (workload, {MONITOR}{more_labels}) (narthex_monitor_{name}{{{CHOSEN}}}))")
}
