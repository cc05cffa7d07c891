//! Receivers, and the integrations that need no account with a chat or paging service.
//!
//! Most text fields are Go templates, which Alertmanager expands for each notification.

mod chat;
mod paging;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::chat::*;
pub use self::paging::*;
use crate::http::{HttpConfig, SafeTlsConfig, Sigv4};
use crate::reference::SecretKey;
use crate::scalar::{Duration, NonEmpty};

/// A destination. It notifies through every integration that it lists; with none, it discards alerts.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receiver {
    /// What routes call it.
    pub name: NonEmpty,
    /// One of the Alertmanager's `tenantRouting.sharedReceivers`. This receiver then notifies as that one does, and lists
    /// no integration itself. An extension of narthex.
    pub shared: Option<NonEmpty>,
    /// Discord channels. Needs Alertmanager 0.25.
    #[serde(default)]
    pub discord_configs: Vec<Discord>,
    /// Mailboxes.
    #[serde(default)]
    pub email_configs: Vec<Email>,
    /// Microsoft Teams channels, through connectors. Needs Alertmanager 0.26.
    #[serde(default)]
    pub msteams_configs: Vec<Teams>,
    /// Microsoft Teams channels, through workflows. Needs Alertmanager 0.28.
    #[serde(default)]
    pub msteamsv2_configs: Vec<TeamsV2>,
    /// Opsgenie accounts.
    #[serde(default)]
    pub opsgenie_configs: Vec<Opsgenie>,
    /// PagerDuty services.
    #[serde(default)]
    pub pagerduty_configs: Vec<PagerDuty>,
    /// Pushover users.
    #[serde(default)]
    pub pushover_configs: Vec<Pushover>,
    /// Rocket.Chat channels. Needs Alertmanager 0.28.
    #[serde(default)]
    pub rocketchat_configs: Vec<RocketChat>,
    /// Slack channels.
    #[serde(default)]
    pub slack_configs: Vec<Slack>,
    /// Amazon SNS destinations. Needs Alertmanager 0.23.
    #[serde(default)]
    pub sns_configs: Vec<Sns>,
    /// Telegram chats. Needs Alertmanager 0.24.
    #[serde(default)]
    pub telegram_configs: Vec<Telegram>,
    /// VictorOps (Splunk On-Call) routes.
    #[serde(default)]
    pub victorops_configs: Vec<VictorOps>,
    /// Webex rooms. Needs Alertmanager 0.25.
    #[serde(default)]
    pub webex_configs: Vec<Webex>,
    /// HTTP endpoints that take alerts as JSON.
    #[serde(default)]
    pub webhook_configs: Vec<Webhook>,
    /// WeChat Work applications.
    #[serde(default)]
    pub wechat_configs: Vec<WeChat>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// Whether to notify of resolved alerts too. The default depends on the integration.
    pub send_resolved: Option<bool>,
    /// How to connect. It replaces the global HTTP settings as a whole.
    pub http_config: Option<ReceiverHttp>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReceiverHttp {
    #[serde(flatten)]
    pub client: HttpConfig,
    /// An older spelling of proxyUrl. Where both are set, this one counts.
    #[serde(rename = "proxyURL")]
    pub proxy_url: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct KeyValue {
    /// The entry's name.
    pub key: NonEmpty,
    /// The entry's value, a template.
    pub value: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    #[serde(flatten)]
    pub delivery: Delivery,
    /// Where to POST. From Alertmanager 0.31 it may be a template.
    pub url: Option<String>,
    /// Holds the URL, and wins over `url`.
    pub url_secret: Option<SecretKey>,
    /// The most alerts in one request. 0 sends all.
    #[schemars(range(min = 0))]
    pub max_alerts: Option<i32>,
    /// How long one request may take. Needs Alertmanager 0.28.
    pub timeout: Option<Duration>,
    /// A template for the body, in place of the standard JSON. Needs Alertmanager 0.32.
    pub payload: Option<NonEmpty>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Email {
    /// Whether to notify of resolved alerts too. The default is false.
    pub send_resolved: Option<bool>,
    /// The recipients, separated by commas. Required.
    pub to: Option<NonEmpty>,
    /// The sender. The default is the global one.
    pub from: Option<NonEmpty>,
    /// The host name to greet the server with.
    pub hello: Option<NonEmpty>,
    /// The SMTP server, as host:port. The default is the global one.
    pub smarthost: Option<NonEmpty>,
    /// The user for CRAM-MD5, LOGIN and PLAIN authentication.
    pub auth_username: Option<NonEmpty>,
    /// The password for LOGIN and PLAIN.
    pub auth_password: Option<SecretKey>,
    /// The secret for CRAM-MD5.
    pub auth_secret: Option<SecretKey>,
    /// The identity for PLAIN.
    pub auth_identity: Option<NonEmpty>,
    /// Mail headers, such as Subject.
    #[serde(default)]
    pub headers: Vec<KeyValue>,
    /// The HTML body. Set it to an empty string for plain-text mail.
    pub html: Option<String>,
    /// The plain-text body.
    pub text: Option<NonEmpty>,
    /// Whether to insist on STARTTLS.
    #[serde(rename = "requireTLS")]
    pub require_tls: Option<bool>,
    /// Whether to speak TLS from the start, whatever the port. Needs Alertmanager 0.31.
    #[serde(rename = "forceImplicitTLS")]
    pub force_implicit_tls: Option<bool>,
    /// TLS settings for the SMTP server.
    pub tls_config: Option<SafeTlsConfig>,
    /// Keeps the mails of one alert group in one thread. Needs Alertmanager 0.30.
    pub threading: Option<Threading>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Threading {
    /// Daily starts a new thread each day; None never does.
    #[schemars(extend("enum" = ["Daily", "None"]))]
    pub thread_by_date: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sns {
    #[serde(flatten)]
    pub delivery: Delivery,
    /// The SNS endpoint. The default is that of the region.
    #[serde(rename = "apiURL")]
    pub api_url: Option<String>,
    /// The AWS credentials that sign requests.
    pub sigv4: Option<Sigv4>,
    /// The topic to publish to. Set one of this, phoneNumber and targetARN.
    #[serde(rename = "topicARN")]
    pub topic_arn: Option<NonEmpty>,
    /// The number to send an SMS to, in E.164 form.
    pub phone_number: Option<NonEmpty>,
    /// The mobile platform endpoint to publish to.
    #[serde(rename = "targetARN")]
    pub target_arn: Option<NonEmpty>,
    /// The subject, for subscribers by e-mail.
    pub subject: Option<NonEmpty>,
    /// The message.
    pub message: Option<NonEmpty>,
    /// Message attributes.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    /// Whether to use the AWS SDK's own HTTP client. Needs Alertmanager 0.33.
    #[serde(rename = "useAWSHTTPClient")]
    pub use_aws_http_client: Option<bool>,
}
