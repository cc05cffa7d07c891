//! Routes that end and shared receivers, as the offer changes. Each step reads them back from the published file.

use narthex_api::{Kind, Labels};
use narthex_schema::diagnostic::Code;
use narthex_syntax::json::items;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::index::{SourceStore, Unlisted};
use crate::paging::Routing;
use crate::plan::plan_all;

fn set_base(stage: &mut Stage, pager: Option<&str>) {
    let hook = |name: &str, url: &str| json!({"name": name, "webhook_configs": [{"url": url}]});
    let receivers = [hook("default", "http://default"), hook("archive", "http://archive")];
    let receivers = Vec::from_iter(receivers.into_iter().chain(pager.map(|url| hook("pager", url))));
    let base = json!({"route": {"receiver": "default", "routes": [{"receiver": "archive"}]}, "receivers": receivers});
    stage.secret("home", "alertmanager-main", Some(("alertmanager.yaml", &base.to_string())));
}

fn offering(ends: bool, receivers: &[&str]) -> Value {
    json!({"tenantRouting": {"routesMayEnd": ends, "sharedReceivers": receivers}})
}

fn tenant(receiver: Value) -> Value {
    json!({"route": {"receiver": "ours", "continue": false}, "receivers": [receiver]})
}

fn stage() -> Stage {
    let mut stage = Stage::new(Kind::Alertmanager, offering(true, &["pager"]));
    set_base(&mut stage, Some("http://pager"));
    stage.apply(Kind::AlertmanagerConfig, "shop", "routes", tenant(json!({"name": "ours", "shared": "pager"})));
    stage
}

fn routing_of_shop(config: &Value) -> Vec<(String, Vec<String>)> {
    let (routing, alert) = (Routing::new(config), Labels::from([("namespace".into(), "shop".into())]));
    let stops = routing.stops(&alert.into());
    stops.iter().map(|stop| (stop.receiver.into(), routing.integrations(stop.receiver).to_vec())).collect()
}

/// Whether the tenant is accepted, and the URLs that get its alert.
fn outcome(stage: &mut Stage) -> (bool, String) {
    let (plan, config) = stage.reconcile();
    let url = |(name, _): &(String, _)| {
        let receiver = items(&config["receivers"]).iter().find(|it| it["name"] == *name).unwrap();
        receiver["webhook_configs"][0]["url"].as_str().unwrap().replace("http://", "")
    };
    (plan.fragments[0].is_accepted(), Vec::from_iter(routing_of_shop(&config).iter().map(url)).join(" "))
}

#[test]
fn a_kept_revision_follows_the_base_and_obeys_the_offer() {
    let mut stage = stage();
    assert_eq!(outcome(&mut stage), (true, "pager".into()));
    assert!(!stage.reconciled().has_written);

    stage.apply(Kind::AlertmanagerConfig, "shop", "routes", tenant(json!({"name": "misspelt"})));
    assert_eq!(outcome(&mut stage), (false, "pager".into()));
    set_base(&mut stage, Some("http://rotated"));
    assert_eq!(outcome(&mut stage), (false, "rotated".into()));
    stage.set(offering(false, &["pager"]));
    assert_eq!(outcome(&mut stage), (false, "rotated archive".into()));
}

#[test]
fn a_receiver_that_is_withdrawn_or_gone_loses_no_alert() {
    let losses: [fn(&mut Stage); 2] = [|stage| stage.set(offering(true, &[])), |stage| set_base(stage, None)];
    for lose in losses {
        let mut stage = stage();
        stage.reconcile();
        lose(&mut stage);
        for _ in 0..2 {
            assert_eq!(outcome(&mut stage), (false, "default archive".into()));
        }
        assert_eq!(stage.reconcile().0.fragments[0].diagnostics[0].path, "spec.receivers[0].shared");

        stage.set(offering(true, &["pager"]));
        set_base(&mut stage, Some("http://pager"));
        assert_eq!(outcome(&mut stage), (true, "pager".into()));
    }
}

#[test]
fn only_what_is_offered_can_be_named_and_only_once() {
    let shared = |name: &str, of: &str| json!({"name": name, "shared": of});
    for (receivers, code) in [
        (json!([shared("ours", "archive")]), Code::UnknownName),
        (json!([shared("ours", "pager"), shared("again", "pager")]), Code::DuplicateName),
        (
            json!([{"name": "ours", "shared": "pager", "webhookConfigs": [{"url": "http://a"}]}]),
            Code::ConflictingFields,
        ),
    ] {
        let mut stage = stage();
        let spec = json!({"route": {"receiver": "ours"}, "receivers": receivers});
        stage.apply(Kind::AlertmanagerConfig, "shop", "routes", spec);
        assert_eq!(outcome(&mut stage), (false, "archive".into()));
        assert_eq!(stage.reconcile().0.fragments[0].diagnostics[0].code, code);
    }
}

#[test]
fn a_base_that_is_an_object_shares_by_its_short_names() {
    let mut stage = stage();
    let receivers = json!([{"name": "none"}, {"name": "pager", "webhookConfigs": [{"url": "http://object"}]}]);
    stage.apply(
        Kind::AlertmanagerConfig,
        "home",
        "base",
        json!({"route": {"receiver": "none"}, "receivers": receivers}),
    );
    let mut spec = offering(true, &["pager"]);
    spec["alertmanagerConfiguration"] = json!({"name": "base"});
    stage.set(spec);
    assert_eq!(outcome(&mut stage), (true, "object".into()));
}

#[test]
fn a_base_that_is_not_at_hand_is_taken_to_have_what_is_offered() {
    let mut stage = stage();
    stage.index.sources = SourceStore::new(Unlisted::Elsewhere);
    let (_, plan) = plan_all(&stage.index, &Default::default()).next().unwrap();
    let reached = routing_of_shop(&plan.config.unwrap().routing().unwrap());
    assert_eq!(reached, [("shop/routes/ours".to_owned(), vec!["a shared receiver".to_owned()])]);
}
