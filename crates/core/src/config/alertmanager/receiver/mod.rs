//! A tenant's receivers, field by field. What Alertmanager asks of the result, and since when, is in the loader.

mod chat;
mod paging;

use std::fmt::Write;

use narthex_api::alertmanager_config::receiver::{Delivery, Email, KeyValue, Receiver, ReceiverHttp, Sns, Webhook};
use narthex_api::http::{Proxy, ProxyUrl};
use narthex_api::reference::SecretKey;
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::{duration, template, url};
use serde_json::Value;

use super::{Author, first_error, list};
use crate::config::http::{ALERTMANAGER, Client};
use crate::config::loader::alertmanager::{check_not_null, check_url, check_webhook_url};
use crate::config::loader::key_of;
use crate::config::{Mapping, Scope, Secret};

impl Author<'_> {
    pub(super) fn receiver(self, receiver: &Receiver, scope: &mut Scope) -> Result<Mapping> {
        let mut out = Mapping::new().with("name", self.claim(&receiver.name, &self.settings.taken_receivers, scope)?);
        let lists = [
            ("discord", list(scope, "discordConfigs", &receiver.discord_configs, chat::discord)),
            ("email", list(scope, "emailConfigs", &receiver.email_configs, email)),
            ("msteams", list(scope, "msteamsConfigs", &receiver.msteams_configs, chat::teams)),
            ("msteamsv2", list(scope, "msteamsv2Configs", &receiver.msteamsv2_configs, chat::teams_v2)),
            ("opsgenie", list(scope, "opsgenieConfigs", &receiver.opsgenie_configs, paging::opsgenie)),
            ("pagerduty", list(scope, "pagerdutyConfigs", &receiver.pagerduty_configs, paging::pagerduty)),
            ("pushover", list(scope, "pushoverConfigs", &receiver.pushover_configs, paging::pushover)),
            ("rocketchat", list(scope, "rocketchatConfigs", &receiver.rocketchat_configs, chat::rocket_chat)),
            ("slack", list(scope, "slackConfigs", &receiver.slack_configs, chat::slack)),
            ("sns", list(scope, "snsConfigs", &receiver.sns_configs, sns)),
            ("telegram", list(scope, "telegramConfigs", &receiver.telegram_configs, chat::telegram)),
            ("victorops", list(scope, "victoropsConfigs", &receiver.victorops_configs, paging::victorops)),
            ("webex", list(scope, "webexConfigs", &receiver.webex_configs, chat::webex)),
            ("webhook", list(scope, "webhookConfigs", &receiver.webhook_configs, webhook)),
            ("wechat", list(scope, "wechatConfigs", &receiver.wechat_configs, chat::wechat)),
        ];
        let outcomes = lists.map(|(name, list)| list.map(|list| _ = out.set(&format!("{name}_configs"), list)));
        first_error(outcomes, scope)?;
        self.check_shared(receiver, &out, scope).map(|()| out)
    }
}

/// Warns of each template in a part of a spec that does not parse. The file still loads, but notifications fail.
pub fn check_templates(part: &Value, scope: &mut Scope) {
    match part {
        Value::String(text) if text.contains("{{") => {
            if let Err(why) = template::check_notification(text, scope.version) {
                scope.warn(Code::InvalidTemplate, "", format!("will make notifications fail: {why}"));
            }
        }
        Value::Object(fields) => {
            for (field, value) in fields {
                let Value::Array(items) = value else {
                    scope.at(field, |scope| check_templates(value, scope));
                    continue;
                };
                for (index, item) in items.iter().enumerate() {
                    scope.at(&format!("{field}[{index}]"), |scope| check_templates(item, scope));
                }
            }
        }
        _ => {}
    }
}

/// The start of every integration that speaks HTTP.
fn delivery(delivery: &Delivery, scope: &mut Scope) -> Result<Mapping> {
    let out = Mapping::new().with("send_resolved", delivery.send_resolved);
    let mut out = out.with("http_config", scope.optional("httpConfig", &delivery.http_config, http)?);
    if delivery.http_config.is_some() {
        // Even an empty block keeps the global credentials from being sent.
        out.0.entry("http_config").or_insert_with(|| serde_json::json!({}));
    }
    Ok(out)
}

fn http(scope: &mut Scope, http: &ReceiverHttp) -> Result<Mapping> {
    let Some(address) = http.proxy_url.as_ref().filter(|address| !address.is_empty()) else {
        return Client::from(&http.client).render(&ALERTMANAGER, scope);
    };
    check_not_null(address, "proxyURL", scope)?;
    url::parse(address)
        .map_err(|why| scope.error(Code::InvalidUrl, "proxyURL", why).hint("write it as in http://proxy:3128"))?;
    if http.client.proxy.proxy_url.is_some() {
        scope.warn(Code::NoEffect, "proxyUrl", "is left out, as proxyURL is set");
    }
    let proxy = Proxy { proxy_url: Some(ProxyUrl(address.clone())), ..http.client.proxy.clone() };
    Client { proxy: Some(&proxy), ..Client::from(&http.client) }.render(&ALERTMANAGER, scope)
}

fn webhook(scope: &mut Scope, webhook: &Webhook) -> Result<Mapping> {
    let mut out = delivery(&webhook.delivery, scope)?;
    let url = webhook.url.as_deref().filter(|url| !url.is_empty());
    if let Some(secret) = scope.optional_secret("urlSecret", &webhook.url_secret)?.map(Secret::trimmed) {
        secret.reveal().map_or(Ok(()), |url| check_webhook_url(url, "urlSecret", scope))?;
        out.set("url", secret);
        if url.is_some() {
            scope.warn(Code::NoEffect, "url", "is left out, as urlSecret is set");
        }
    } else if let Some(url) = url {
        check_webhook_url(url, "url", scope)?;
        out.set("url", url);
    } else {
        return Err(scope.error(Code::MissingField, "url", "is missing").hint("set url or urlSecret"));
    }
    out.set("max_alerts", webhook.max_alerts.filter(|most| *most > 0));
    out.set("timeout", go_duration("timeout", webhook.timeout.as_deref(), scope)?);
    out.set_text("payload", &webhook.payload);
    Ok(out)
}

fn email(scope: &mut Scope, email: &Email) -> Result<Mapping> {
    let mut out = Mapping::new().with("send_resolved", email.send_resolved);
    out.set_text("to", &email.to).set_text("from", &email.from);
    out.set_text("hello", &email.hello).set_text("smarthost", &email.smarthost);
    out.set_text("auth_username", &email.auth_username).set_text("auth_identity", &email.auth_identity);
    out.set_text("auth_password", scope.optional_secret("authPassword", &email.auth_password)?);
    out.set_text("auth_secret", scope.optional_secret("authSecret", &email.auth_secret)?);
    out.set("headers", entries("headers", &email.headers, scope));
    // An empty body is how one turns off the default.
    out.set("html", &email.html).set("text", &email.text);
    out.set("require_tls", email.require_tls).set("force_implicit_tls", email.force_implicit_tls);
    let tls = scope.optional("tlsConfig", &email.tls_config, |scope, tls| ALERTMANAGER.tls(tls, None, scope))?;
    let threading = email.threading.as_ref().map(|threading| {
        Mapping::new().with("enabled", true).with("thread_by_date", threading.thread_by_date.to_lowercase())
    });
    Ok(out.with("tls_config", tls).with("threading", threading))
}

fn sns(scope: &mut Scope, sns: &Sns) -> Result<Mapping> {
    let mut out = delivery(&sns.delivery, scope)?;
    out.set_text("api_url", &sns.api_url);
    out.set("sigv4", scope.optional("sigv4", &sns.sigv4, |scope, sigv4| ALERTMANAGER.sigv4(sigv4, scope))?);
    out.set_text("topic_arn", &sns.topic_arn).set_text("target_arn", &sns.target_arn);
    out.set_text("phone_number", &sns.phone_number);
    out.set_text("subject", &sns.subject).set_text("message", &sns.message).set("attributes", &sns.attributes);
    if sns.use_aws_http_client.is_some() {
        scope.require("useAWSHTTPClient", key_of!(SNS.use_aws_http_client))?;
    }
    Ok(out.with("use_aws_http_client", when_on(sns.use_aws_http_client)))
}

/// A URL from a Secret, without the line break that `echo` leaves at its end.
pub fn secret_url(field: &str, reference: Option<&SecretKey>, scope: &mut Scope) -> Result<Option<Secret>> {
    let Some(reference) = reference else { return Ok(None) };
    let url = scope.secret(field, reference)?.trimmed();
    url.reveal().map_or(Ok(()), |url| check_url(url, field, scope))?;
    Ok(Some(url))
}

/// For a switch that is off by default.
fn when_on(switch: Option<bool>) -> Option<bool> {
    switch.filter(|on| *on)
}

pub fn entries(field: &str, entries: &[KeyValue], scope: &mut Scope) -> Mapping {
    let mut out = Mapping::new();
    for (index, KeyValue { key, value }) in entries.iter().enumerate() {
        if out.0.insert(key.to_string(), value.as_str().into()).is_some() {
            scope.warn(Code::DuplicateName, &format!("{field}[{index}].key"), "replaces an earlier entry");
        }
    }
    out
}

/// The CRD takes days and weeks for fields that Alertmanager reads as Go's durations, whose largest unit is the hour.
fn go_duration(field: &str, text: Option<&str>, scope: &Scope) -> Result<Option<String>> {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    let mut rest =
        duration::prometheus(text).map_err(|why| scope.error(Code::InvalidDuration, field, why))?.as_millis();
    let mut spelt = String::new();
    for (unit, size) in [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
        if rest >= size {
            let _ = write!(spelt, "{}{unit}", rest / size);
            rest %= size;
        }
    }
    Ok(Some(if spelt.is_empty() { "0s".into() } else { spelt }))
}
