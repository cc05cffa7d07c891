//! The way to the API server: straight there, or through a proxy.

use std::task::{Context, Poll};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::TryFutureExt;
use futures::future::BoxFuture;
use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};
use url::Url;

const SOCKS_PORT: u16 = 1080;

/// kube has these too, but only inside its own stack, which takes no TLS settings of ours.
#[derive(Clone)]
pub enum Route {
    Direct(HttpConnector),
    Socks(SocksV5<HttpConnector>),
    Tunnel(Tunnel<HttpsConnector<HttpConnector>>),
}

impl Route {
    /// `tls` reaches an HTTP or HTTPS proxy. No error quotes the proxy's URL, which may hold a password.
    pub fn through(proxy: &Uri, tcp: HttpConnector, tls: HttpsConnector<HttpConnector>) -> Result<Self, BoxError> {
        // Go reads `HTTPS_PROXY=host:3128` as an HTTP proxy.
        let url = if proxy.scheme().is_some() { proxy.to_string() } else { format!("http://{proxy}") };
        let url = Url::parse(&url).map_err(|error| format!("the proxy's address is not a URL: {error}"))?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login =
            (!url.username().is_empty()).then(|| (decode(url.username()), decode(url.password().unwrap_or(""))));
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(SOCKS_PORT));
        let address: Uri = format!("{}://{host}:{port}", url.scheme()).parse()?;
        Ok(match (url.scheme(), login) {
            ("socks5" | "socks5h", None) => Self::Socks(SocksV5::new(address, tcp)),
            ("socks5" | "socks5h", Some((user, password))) => {
                Self::Socks(SocksV5::new(address, tcp).with_auth(user, password))
            }
            ("http" | "https", None) => Self::Tunnel(Tunnel::new(address, tls)),
            ("http" | "https", Some((user, password))) => {
                let basic = HeaderValue::try_from(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))))?;
                Self::Tunnel(Tunnel::new(address, tls).with_auth(basic))
            }
            (scheme, _) => return Err(format!("the proxy's scheme is {scheme}; use http, https or socks5").into()),
        })
    }
}

impl Service<Uri> for Route {
    type Response = MaybeHttpsStream<TokioIo<TcpStream>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        match self.clone() {
            Self::Direct(tcp) => Box::pin(tcp.oneshot(server).map_ok(MaybeHttpsStream::Http).err_into::<BoxError>()),
            Self::Socks(socks) => Box::pin(socks.oneshot(server).map_ok(MaybeHttpsStream::Http).err_into::<BoxError>()),
            Self::Tunnel(tunnel) => Box::pin(tunnel.oneshot(server).err_into::<BoxError>()),
        }
    }
}
