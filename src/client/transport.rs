//! Connections to the API server: HTTP/2 where it is offered, so that many watches share a few.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::legacy::{self};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use narthex_core::sync::lock;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::credentials;
use super::route::Route;

/// An API server allows 100 streams on a connection. hyper makes further requests wait, and a watch would never end
/// their wait, so another connection is opened before that.
const STREAMS_PER_CONNECTION: u32 = 90;
const STREAM_WINDOW_BYTES: u32 = 512 << 10;

type Connector = HttpsConnector<Route>;
type HttpClient = legacy::Client<Connector, Body>;

/// kube's own stack speaks only HTTP/1.1, and lacks the keepalive without which a watch on a dead machine stays
/// silent for minutes. It also retries by itself, which would be behind the gate's back.
pub fn client(mut config: Config) -> Result<Client, BoxError> {
    let tls = credentials::tls(&mut config)?;
    let pool = Arc::new(Pool::new(&config, &tls)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(|error| credentials::explain(error, &config.auth_info))?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| pool.clone().send(request));
    Ok(Client::new(service, config.default_namespace))
}

struct Pool {
    server: Uri,
    /// Offers both protocols.
    connector: Connector,
    speaks_http2: OnceCell<bool>,
    http1: HttpClient,
    /// Each client keeps one connection, whose free streams the semaphore counts.
    http2: Mutex<Vec<(HttpClient, Arc<Semaphore>)>>,
}

impl Pool {
    fn new(config: &Config, tls: &ClientConfig) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(Duration::from_secs(10)));
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
        tcp.set_keepalive_retries(Some(3));

        let server_name =
            config.tls_server_name.clone().filter(|name| !name.is_empty()).map(ServerName::try_from).transpose()?;
        let https = || {
            let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            match server_name.clone() {
                Some(name) => builder.with_server_name_resolver(FixedServerNameResolver::new(name)),
                None => builder,
            }
        };
        let route = match &config.proxy_url {
            Some(proxy) => Route::through(proxy, tcp.clone(), https().enable_http1().wrap_connector(tcp))?,
            None => Route::Direct(tcp),
        };
        // Kubernetes' own clients obey this variable too.
        let is_disabled = std::env::var_os("DISABLE_HTTP2").is_some_and(|value| !value.is_empty());
        let may_negotiate = config.cluster_url.scheme_str() == Some("https") && !is_disabled;
        let http1 = https().enable_http1().wrap_connector(route.clone());
        Ok(Self {
            server: config.cluster_url.clone(),
            connector: https().enable_all_versions().wrap_connector(route),
            speaks_http2: OnceCell::new_with((!may_negotiate).then_some(false)),
            http1: legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(http1),
            http2: Mutex::default(),
        })
    }

    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = hyper::Error>>, BoxError> {
        let (client, stream) = if self.speaks_http2().await? {
            let (client, stream) = self.free_stream();
            (client, Some(stream))
        } else {
            (self.http1.clone(), None)
        };
        let response = client.request(request).await?;
        // The stream stays taken until the body is dropped.
        Ok(response.map(|body| {
            body.map_frame(move |frame| {
                let _taken = &stream;
                frame
            })
        }))
    }

    /// Asked beforehand, since hyper opens a connection for every waiting request while it does not know.
    async fn speaks_http2(&self) -> Result<bool, BoxError> {
        let handshake = async || {
            let connection = self.connector.clone().oneshot(self.server.clone()).await?;
            Ok(connection.connected().is_negotiated_h2())
        };
        self.speaks_http2.get_or_try_init(handshake).await.copied()
    }

    fn free_stream(&self) -> (HttpClient, OwnedSemaphorePermit) {
        let mut connections = lock(&self.http2);
        loop {
            for (client, streams) in connections.iter() {
                if let Ok(stream) = streams.clone().try_acquire_owned() {
                    return (client.clone(), stream);
                }
            }
            connections.push((self.http2_client(), Arc::new(Semaphore::new(STREAMS_PER_CONNECTION as usize))));
        }
    }

    fn http2_client(&self) -> HttpClient {
        legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http2_only(true)
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(Duration::from_secs(30))
            .http2_keep_alive_timeout(Duration::from_secs(15))
            .http2_keep_alive_while_idle(true)
            // Room for all streams at once, so that one that is not being read holds up no other.
            .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
            .http2_initial_connection_window_size(STREAM_WINDOW_BYTES * STREAMS_PER_CONNECTION)
            .build(self.connector.clone())
    }
}
