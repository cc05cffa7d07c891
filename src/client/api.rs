//! The one way to call the API server.
//!
//! Objects that we write back are JSON, which keeps the fields that a newer Kubernetes has added.

use futures::{Stream, StreamExt};
use http::{Method, Request, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::Client;
use kube::api::{ListParams, WatchEvent, WatchParams};
use narthex_api::{ApiError, Cause, Collection};
use narthex_syntax::json::items;
use narthex_syntax::url::escape;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::error::{api_error, undecodable};
use super::guard::Optional;

const JSON: &str = "application/json";
/// A longer answer is decoded on another thread, where it holds up no other task.
const INLINE_BYTES: usize = 32 << 10;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

/// What an answer can be decoded to, on another thread.
pub trait Answer: DeserializeOwned + Send + 'static {}

impl<T: DeserializeOwned + Send + 'static> Answer for T {}

/// Which objects to list or watch.
#[derive(Clone, Debug)]
pub struct Query {
    pub collection: Collection,
    /// Empty for all.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

impl Query {
    pub fn all(collection: Collection, namespace: &str) -> Self {
        Self { collection, namespace: namespace.into(), labels: None, fields: None, metadata_only: false }
    }

    pub fn named(collection: Collection, namespace: &str, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..Self::all(collection, namespace) }
    }

    fn requests(&self) -> kube::core::Request {
        kube::core::Request::new(self.collection.url(&self.namespace))
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub metadata: ListMeta,
    #[serde(default = "Vec::new", deserialize_with = "null_as_empty", bound = "T: Deserialize<'de>")]
    pub items: Vec<T>,
}

/// A list of metadata has `items: null` when it is empty.
fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(items: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(items)?.unwrap_or_default())
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    is_optional: bool,
    assumes_ready: bool,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, is_optional: false, assumes_ready: false }
    }

    /// For requests that the caller can do without. A 403 to one of these counts as no failure in the metrics.
    pub fn optional(&self) -> Self {
        Self { is_optional: true, ..self.clone() }
    }

    /// For a command, whose user may not be allowed to ask whether the server is ready.
    pub fn assuming_ready(self) -> Self {
        Self { assumes_ready: true, ..self }
    }

    /// For kube's own helpers.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// `None` only where the server has answered 404.
    pub async fn get(&self, url: &str) -> Result<Option<Value>> {
        self.get_as(url).await
    }

    pub async fn get_as<T: Answer>(&self, url: &str) -> Result<Option<T>> {
        match self.call(Method::GET, url, JSON, Vec::new()).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    /// The body of an answer that need not be JSON.
    pub async fn get_text(&self, url: &str) -> Result<String> {
        self.send(request(Method::GET, url, JSON, Vec::new())?).await
    }

    /// As [`Self::get_text`], with a header that is kept out of logs.
    pub async fn get_text_with_secret(&self, url: &str, name: &'static str, secret: &str) -> Result<String> {
        let mut value = http::HeaderValue::from_str(secret).map_err(malformed)?;
        value.set_sensitive(true);
        let mut request = request(Method::GET, url, JSON, Vec::new())?;
        request.headers_mut().insert(name, value);
        self.send(request).await
    }

    pub async fn list<T: Answer>(&self, url: &str, labels: &str) -> Result<Vec<T>> {
        let url = format!("{url}?labelSelector={}", escape(labels, ""));
        Ok(self.call::<Page<T>>(Method::GET, &url, JSON, Vec::new()).await?.items)
    }

    /// One page of a list, from the `continue` token of the page before. A 403 is returned as it comes.
    pub async fn page<T: Answer>(&self, query: &Query, size: u32, token: &str) -> Result<Page<T>> {
        let parameters = ListParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields.clone(),
            limit: Some(size),
            continue_token: (!token.is_empty()).then(|| token.into()),
            ..ListParams::default()
        };
        let requests = query.requests();
        let request =
            if query.metadata_only { requests.list_metadata(&parameters) } else { requests.list(&parameters) };
        decode(self.send(request.map_err(malformed)?).await?).await
    }

    /// The changes after a resource version, until the server ends the watch. A 403 is returned as it comes.
    pub async fn watch<T: Answer + Clone>(
        &self,
        query: &Query,
        version: &str,
    ) -> Result<impl Stream<Item = Result<WatchEvent<T>>> + use<T>> {
        let (label_selector, field_selector) = (query.labels.clone(), query.fields.clone());
        let parameters = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let request = match query.metadata_only {
            true => query.requests().watch_metadata(&parameters, version),
            false => query.requests().watch(&parameters, version),
        };
        let events = self.client.request_events(self.marked(request.map_err(malformed)?)).await.map_err(api_error)?;
        Ok(events.map(|event| event.map_err(api_error)))
    }

    /// Whether discovery lists this kind. It needs no permission on the kind itself.
    pub async fn serves(&self, collection: Collection) -> Result<bool> {
        let url = collection.url("");
        let group = self.get(url.trim_end_matches(collection.plural).trim_end_matches('/')).await?.unwrap_or_default();
        Ok(items(&group["resources"]).iter().any(|resource| resource["name"] == collection.plural))
    }

    pub async fn create<T: Serialize + Answer>(&self, url: &str, object: &T) -> Result<T> {
        self.call(Method::POST, url, JSON, encode(object)?).await
    }

    pub async fn replace<T: Serialize + Answer>(&self, url: &str, object: &T) -> Result<T> {
        self.call(Method::PUT, url, JSON, encode(object)?).await
    }

    pub async fn merge_patch(&self, url: &str, patch: &Value) -> Result<Value> {
        self.call(Method::PATCH, url, "application/merge-patch+json", encode(patch)?).await
    }

    pub async fn json_patch(&self, url: &str, patch: &[json_patch::PatchOperation]) -> Result<Value> {
        self.call(Method::PATCH, url, "application/json-patch+json", encode(&patch)?).await
    }

    /// What is gone already counts as deleted.
    pub async fn delete(&self, url: &str, options: &Value) -> Result<()> {
        match self.call::<IgnoredAny>(Method::DELETE, url, JSON, encode(options)?).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// An API server that is starting refuses what it will allow, and lacks kinds that it will serve.
    pub async fn is_ready(&self) -> bool {
        self.assumes_ready || self.get_text("/readyz").await.is_ok()
    }

    /// A 403 is returned as `Forbidden` only once a server that is ready has said it.
    async fn call<T: Answer>(&self, method: Method, url: &str, media: &str, body: Vec<u8>) -> Result<T> {
        let request = request(method, url, media, body)?;
        let text = match self.send(request.clone()).await {
            Err(error) if error.is_forbidden() && self.is_ready().await => self.send(request).await?,
            Err(error) if error.is_forbidden() => {
                return Err(ApiError::new(Cause::Unavailable, "the API server is not ready"));
            }
            result => result?,
        };
        decode(text).await
    }

    async fn send(&self, request: Request<Vec<u8>>) -> Result<String> {
        self.client.request_text(self.marked(request)).await.map_err(api_error)
    }

    fn marked(&self, mut request: Request<Vec<u8>>) -> Request<Vec<u8>> {
        if self.is_optional {
            request.extensions_mut().insert(Optional);
        }
        request
    }
}

fn request(method: Method, url: &str, media: &str, body: Vec<u8>) -> Result<Request<Vec<u8>>> {
    Request::builder().method(method).uri(url).header(header::CONTENT_TYPE, media).body(body).map_err(malformed)
}

fn encode(body: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(body).map_err(malformed)
}

async fn decode<T: Answer>(text: String) -> Result<T> {
    let is_short = text.len() <= INLINE_BYTES;
    let parse = move || serde_json::from_str(&text).ok();
    let decoded = if is_short { parse() } else { tokio::task::spawn_blocking(parse).await.ok().flatten() };
    decoded.ok_or_else(undecodable)
}

fn malformed(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(Cause::Rejected, error)
}
