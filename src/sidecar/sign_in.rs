//! For a server that asks for a password: signing in to it, and standing in for it where a client cannot.

use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, Uri};
use narthex_core::protocol::{OWN_USER, PASSWORD_HEADER, RELAY_PATH, SERVER_READY_PATH};
use url::Url;

use super::inputs::at;
use crate::web::client;

const TIMEOUT: Duration = Duration::from_secs(20);
/// An answer is held whole, and the sidecar may have little memory.
const ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone, clap::Args)]
pub struct SignIn {
    /// Holds the password with which to sign in to the server, as the user narthex
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Where the server says whether it is ready, which /server-ready then tells without a password
    #[arg(long, value_name = "URL")]
    ready_url: Option<Url>,
}

impl SignIn {
    /// The URL with the password, which is read each time since the kubelet may have replaced it.
    pub fn url(&self, url: &Url) -> Result<Url, String> {
        let Some(path) = &self.password_file else { return Ok(url.clone()) };
        let password = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}", at(path, error)))?;
        with_password(url.clone(), &password).ok_or_else(|| "the server's URL cannot have a password".into())
    }

    pub fn routes(self) -> Router {
        let Some(ready) = self.ready_url.clone() else { return Router::new() };
        let server = ready.clone();
        let readiness = async move || match self.url(&ready) {
            Ok(url) => ask(&url).await.0,
            Err(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        // It sends the caller's password and never our own, so it lets in nobody whom the server would not.
        let relay = async move |uri: Uri, headers: HeaderMap| {
            let mut url = server;
            url.set_path(uri.path().strip_prefix(RELAY_PATH).unwrap_or_default());
            url.set_query(uri.query());
            match headers.get(PASSWORD_HEADER).and_then(|password| with_password(url, password.to_str().ok()?)) {
                Some(url) => ask(&url).await,
                None => (StatusCode::UNAUTHORIZED, Bytes::new()),
            }
        };
        Router::new().route(SERVER_READY_PATH, get(readiness)).route(&format!("{RELAY_PATH}/{{*path}}"), get(relay))
    }
}

fn with_password(mut url: Url, password: &str) -> Option<Url> {
    url.set_username(OWN_USER).and_then(|()| url.set_password(Some(password))).ok().map(|()| url)
}

async fn ask(url: &Url) -> (StatusCode, Bytes) {
    let answer = client::request(Method::GET, url, TIMEOUT, ANSWER_BYTES).await;
    answer.unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string().into()))
}
