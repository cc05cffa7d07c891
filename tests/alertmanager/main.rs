//! `alertmanager.yaml`, as the real amtool judges it.

mod ending;
#[path = "../support/mod.rs"]
pub mod support;

use serde_json::{Value, json};
use support::{Run, api_version, items, narthex, run, tool};

fn manifest(kind: &str, name: &str, spec: &str) -> String {
    let version = api_version(kind);
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn base(file: &str) -> String {
    let metadata = json!({"name": "alertmanager-main"});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"alertmanager.yaml": file}});
    format!("---\n{secret}\n")
}

fn render(version: &str, objects: &str) -> Run {
    let alertmanager = manifest(
        "Alertmanager",
        "main",
        &format!("version: {version}, alertmanagerConfigSelector: {{}}, alertmanagerConfigFileSystemMode: AllowAll"),
    );
    run(narthex().args(["render", "--config", "--show-secrets", "-"]), &format!("{alertmanager}---\n{objects}"))
}

fn amtool(config: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    run(tool("amtool").arg("check-config").arg(file.path()), "")
}

#[track_caller]
fn loaded(rendered: &Run) -> Value {
    amtool(&rendered.stdout).success();
    serde_saphyr::from_str(&rendered.stdout).unwrap()
}

#[test]
fn every_integration_loads() {
    let rendered = render("v0.33.1", include_str!("every-receiver.yaml"));
    assert_eq!(rendered.code, Some(0), "{}", rendered.stderr);
    let config = loaded(&rendered);
    let receiver = &config["receivers"][1];
    assert_eq!(receiver.as_object().unwrap().len(), 16);
    assert_eq!(receiver["discord_configs"][0]["title"], "a\nreceivers: []");
    assert_eq!(receiver["email_configs"][0]["html"], "");
    for url in ["/slack_configs/0/api_url", "/webhook_configs/0/url", "/msteams_configs/0/webhook_url"] {
        assert_eq!(receiver.pointer(url).unwrap(), "https://hooks.example.com/a", "the line break is gone");
    }
    let pushover = json!({
        "user_key": "0123", "token_file": "/etc/alertmanager/secrets/a/b", "sound": "siren", "expire": "24h", "ttl": "168h",
    });
    assert_eq!(receiver["pushover_configs"][0], pushover);
}

#[test]
fn an_empty_html_body_in_the_base_stays() {
    let mail = "{to: a@example.com, from: b@example.com, smarthost: 'c:25', html: '', auth_password: 0123}";
    let file = format!("{{route: {{receiver: mail}}, receivers: [{{name: mail, email_configs: [{mail}]}}]}}");
    let mail = loaded(&render("v0.33.1", &base(&file)))["receivers"][0]["email_configs"][0].take();
    assert_eq!((&mail["html"], &mail["auth_password"]), (&json!(""), &json!("0123")));
}

#[test]
fn a_base_with_a_key_twice_is_not_passed_on_as_it_is() {
    let file = base("{route: {receiver: a, receiver: b}, receivers: [{name: b}]}");
    let objects = manifest("Alertmanager", "main", "version: v0.33.1") + &file;
    let rendered = run(narthex().args(["render", "--config", "--show-secrets", "-"]), &objects);
    assert_eq!(loaded(&rendered)["route"]["receiver"], "b");
}

#[test]
fn a_bad_object_is_left_out_alone() {
    let good = "route: {receiver: r}, receivers: [{name: r, webhookConfigs: [{url: 'http://a'}]}]";
    for (version, bad, field) in [
        ("v0.25.0", "route: {receiver: r, routes: [{matchers: [{name: team-name}]}]}, receivers: [{name: r}]", "name"),
        ("v0.33.1", "route: {receiver: r}, receivers: [{name: r, emailConfigs: [{to: a}]}]", "smarthost"),
    ] {
        let objects = manifest("AlertmanagerConfig", "bad", bad) + &manifest("AlertmanagerConfig", "good", good);
        let rendered = render(version, &objects);
        assert!(rendered.stderr.contains("default/bad") && rendered.stderr.contains(field), "{}", rendered.stderr);
        let names: Vec<_> = items(&loaded(&rendered)["receivers"]).iter().map(|it| it["name"].clone()).collect();
        assert_eq!(names, ["null", "default/good/r"]);
    }
}

#[test]
fn we_refuse_a_base_exactly_when_amtool_does() {
    let integration = |text: &str| format!("route: {{receiver: r}}\nreceivers: [{{name: r, {text}}}]");
    let beside = |text: &str| format!("{}\n{text}", integration(""));
    let child = |text: &str| format!("route: {{receiver: r, routes: [{{{text}}}]}}\nreceivers: [{{name: r}}]");
    let period = |text: &str| beside(&format!("time_intervals: [{{name: t, time_intervals: [{{{text}}}]}}]"));
    let slack = |global: &str, own: &str| {
        format!("{}\nglobal: {{{global}}}", integration(&format!("slack_configs: [{{{own}}}]")))
    };
    let files = [
        child("matchers: ['a = b c', '{c=~\"d,e\",}', '\"my label\"=\"x\"']"),
        child("matchers: ['a=\"b']"),
        child("matchers: 'a=b'"),
        child("matchers: ['a=~*']"),
        child("match: {a-b: c}"),
        child("match_re: {a: (}"),
        child("group_by: [a, a]"),
        child("group_by: ['...', '...']"),
        child("group_wait: 0"),
        child("group_interval: 0s"),
        child("repeat_interval: 1.5h"),
        child("mute_time_intervals: [t]"),
        period("days_of_month: [1, '-3:-1'], years: [2030], location: UTC"),
        period("days_of_month: ['-1:1']"),
        period("weekdays: [mon]"),
        period("times: [{start_time: '9:00', end_time: '10:00'}]"),
        period("location: New York"),
        beside("global: {smtp_smarthost: localhost}"),
        beside("global: {resolve_timeout: 1w, pagerduty_url: 'ftp://a'}"),
        beside("global: {http_config: {bearer_token: a, basic_auth: {username: b}}}"),
        beside("inhibit_rules: [{equal: [a.b]}]"),
        format!("{}\nglobal: {{smtp_from: 0, smtp_smarthost: 'a:25'}}", integration("email_configs: [{to: a}]")),
        slack("", ""),
        slack("slack_api_url: 'http://a'", "chanel: a"),
        slack("slack_app_token: a", ""),
        slack("slack_app_token: a", "http_config: {bearer_token: b}"),
        slack("slack_app_token: a, http_config: {bearer_token: b}", ""),
        slack("slack_api_url: 'http://a'", "actions: [{type: a, text: b}]"),
        integration("webhook_configs: [{url: 'http://a', timeout: 1d}]"),
        integration("webhook_configs: [{url: '{{ .Receiver | toUpper }}'}]"),
        integration("webhook_configs: [{url_file: /a}]"),
        integration("jira_configs: [{project: a, issue_type: b}]"),
        integration("opsgenie_configs: [{api_key_file: /a, responders: [{name: b, type: Team}]}]"),
        integration("sns_configs: [{topic_arn: a, target_arn: b}]"),
        integration("telegram_configs: [{bot_token: a, chat_id: 1, parse_mode: html}]"),
    ];
    for file in files {
        let (ours, theirs) = (render("v0.33.1", &base(&file)), amtool(&file));
        assert_eq!(ours.code == Some(0), theirs.code == Some(0), "{file}\n{}{}", ours.stderr, theirs.stdout);
    }
}
