//! Discoveries that list the machines of a cloud.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ApiClient, Filter, Polling, TokenClient, Transport};
use crate::http::{OAuth2, SafeAuthorization, SafeTlsConfig};
use crate::reference::SecretKey;
use crate::scalar::{Duration, HttpUrl, NonEmpty, string_type};

string_type!(AzureMethod, { "enum": ["OAuth", "ManagedIdentity", "SDK", "WorkloadIdentity"] });
string_type!(OpenStackRole, { "enum": ["Instance", "Hypervisor", "LoadBalancer"] });
string_type!(Availability, { "enum": ["Public", "public", "Admin", "admin", "Internal", "internal"] });
string_type!(HetznerRole, { "enum": ["hcloud", "Hcloud", "robot", "Robot"] });
string_type!(OvhService, { "enum": ["VPS", "DedicatedServer"] });
string_type!(ScalewayRole, { "enum": ["Instance", "Baremetal"] });

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsAccount {
    /// The AWS region. Before Prometheus 3.14, an object without it is rejected.
    pub region: Option<NonEmpty>,
    /// The access key. By default, AWS_ACCESS_KEY_ID.
    pub access_key: Option<SecretKey>,
    /// The secret key. By default, AWS_SECRET_ACCESS_KEY.
    pub secret_key: Option<SecretKey>,
    /// A role to assume.
    #[serde(rename = "roleARN")]
    pub role_arn: Option<NonEmpty>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Ec2 {
    #[serde(flatten)]
    pub account: AwsAccount,
    /// Filters of the DescribeInstances call.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub filters: Vec<Filter>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub transport: Transport,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Lightsail {
    #[serde(flatten)]
    pub account: AwsAccount,
    /// Another API endpoint.
    pub endpoint: Option<NonEmpty>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub client: ApiClient,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Azure {
    /// The subscription to list.
    #[serde(rename = "subscriptionID")]
    pub subscription_id: NonEmpty,
    /// List only this resource group.
    pub resource_group: Option<NonEmpty>,
    /// By default, AzurePublicCloud.
    pub environment: Option<NonEmpty>,
    /// By default OAuth, which needs tenantID, clientID and clientSecret.
    pub authentication_method: Option<AzureMethod>,
    /// The tenant to sign in to.
    #[serde(rename = "tenantID")]
    pub tenant_id: Option<NonEmpty>,
    /// The application's id.
    #[serde(rename = "clientID")]
    pub client_id: Option<NonEmpty>,
    /// The application's secret.
    pub client_secret: Option<SecretKey>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub client: ApiClient,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gce {
    /// The project to list.
    pub project: NonEmpty,
    /// The zone to list.
    pub zone: NonEmpty,
    /// A filter of the instances.list call.
    pub filter: Option<NonEmpty>,
    /// What joins the tags in their label.
    pub tag_separator: Option<NonEmpty>,
    #[serde(flatten)]
    pub polling: Polling,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenStack {
    /// What to discover. LoadBalancer needs Prometheus 3.2.
    pub role: OpenStackRole,
    /// The region to list.
    pub region: NonEmpty,
    /// Keystone's URL.
    pub identity_endpoint: Option<HttpUrl>,
    /// The user, by name.
    pub username: Option<NonEmpty>,
    /// The user, by id.
    pub userid: Option<NonEmpty>,
    /// The user's password.
    pub password: Option<SecretKey>,
    /// The user's domain, by name.
    pub domain_name: Option<NonEmpty>,
    /// The user's domain, by id.
    #[serde(rename = "domainID")]
    pub domain_id: Option<NonEmpty>,
    /// The project, by name.
    pub project_name: Option<NonEmpty>,
    /// The project, by id.
    #[serde(rename = "projectID")]
    pub project_id: Option<NonEmpty>,
    /// An application credential, by name.
    pub application_credential_name: Option<NonEmpty>,
    /// An application credential, by id.
    pub application_credential_id: Option<NonEmpty>,
    /// The application credential's secret.
    pub application_credential_secret: Option<SecretKey>,
    /// List the instances of every project.
    pub all_tenants: Option<bool>,
    /// Which of the API's endpoints to use. By default, public.
    pub availability: Option<Availability>,
    /// TLS towards the API.
    pub tls_config: Option<SafeTlsConfig>,
    #[serde(flatten)]
    pub polling: Polling,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DigitalOcean {
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub client: TokenClient,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Linode {
    /// List only this region. Needs Prometheus 2.52.
    pub region: Option<NonEmpty>,
    /// What joins the tags in their label.
    pub tag_separator: Option<NonEmpty>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub client: TokenClient,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hetzner {
    /// Which API to ask.
    pub role: HetznerRole,
    /// Take only Cloud servers with these labels. Needs Prometheus 3.5.
    pub label_selector: Option<NonEmpty>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub client: ApiClient,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OvhCloud {
    /// What to discover.
    pub service: OvhService,
    /// The application's key.
    pub application_key: NonEmpty,
    /// The application's secret.
    pub application_secret: SecretKey,
    /// The consumer key.
    pub consumer_key: SecretKey,
    /// The API to ask. By default, ovh-eu.
    pub endpoint: Option<NonEmpty>,
    /// How often to look again.
    pub refresh_interval: Option<Duration>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scaleway {
    /// What to discover.
    pub role: ScalewayRole,
    /// The project's UUID.
    #[serde(rename = "projectID")]
    pub project_id: NonEmpty,
    /// The access key, which begins with SCW.
    pub access_key: NonEmpty,
    /// The secret key, a UUID.
    pub secret_key: SecretKey,
    /// Another API endpoint.
    #[serde(rename = "apiURL")]
    pub api_url: Option<HttpUrl>,
    /// The zone to list. By default, fr-par-1.
    pub zone: Option<NonEmpty>,
    /// Take only servers with this in their name.
    pub name_filter: Option<NonEmpty>,
    /// Tags that a server must all have.
    #[serde(default)]
    #[schemars(length(min = 1), extend("x-kubernetes-list-type" = "set"))]
    pub tags_filter: Vec<NonEmpty>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub transport: Transport,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Ionos {
    /// The data center to list.
    #[serde(rename = "datacenterID")]
    pub datacenter_id: NonEmpty,
    /// The API token. It is not used when oauth2 is set.
    pub authorization: SafeAuthorization,
    /// Get a token with OAuth 2.0.
    pub oauth2: Option<OAuth2>,
    #[serde(flatten)]
    pub polling: Polling,
    #[serde(flatten)]
    pub transport: Transport,
}
