//! One request on a connection of its own: to a server in a managed pod, or to a chat service.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tower::BoxError;
use url::Url;

use super::{body, causes};

/// Why there was no answer. It never quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Unanswered(String),
}

/// Which certificates a server may show.
#[derive(Clone, Copy)]
pub enum Trust {
    /// Those of the CAs that this machine trusts.
    SystemRoots,
    /// A pod's certificate is issued for the name that users call, by a CA that is not known here, while a request
    /// goes to `localhost` or the pod's address.
    AnyCertificate,
}

pub struct Call<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub json: Option<Bytes>,
    pub trust: Trust,
    pub timeout: Duration,
    /// An answer with a longer body is an error.
    pub limit: usize,
}

/// The status and body of a managed pod's answer.
pub async fn request(method: Method, url: &Url, timeout: Duration, limit: usize) -> Result<(StatusCode, Bytes), Error> {
    let response = Call { method, url, json: None, trust: Trust::AnyCertificate, timeout, limit }.send().await?;
    Ok((response.status(), response.into_body()))
}

/// The status of a managed pod's answer to a GET, and what `decode` makes of its body while that arrives.
pub async fn read<T: Send + 'static>(
    url: &Url,
    timeout: Duration,
    limit: usize,
    decode: impl FnOnce(body::Reader) -> T + Send + 'static,
) -> Result<(StatusCode, T), Error> {
    let call = Call { method: Method::GET, url, json: None, trust: Trust::AnyCertificate, timeout, limit };
    within(timeout, async {
        let (head, body) = call.exchange().await?.into_parts();
        Ok((head.status, body::decode(body, decode).await?))
    })
    .await
}

async fn within<T>(timeout: Duration, exchange: impl Future<Output = Result<T, BoxError>>) -> Result<T, Error> {
    match tokio::time::timeout(timeout, exchange).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(error)) => match error.downcast_ref::<hyper_util::client::legacy::Error>() {
            Some(error) if error.is_connect() => Err(Error::Unreachable(causes(error))),
            _ => Err(Error::Unanswered(causes(error.as_ref()))),
        },
        Err(_) => Err(Error::Unanswered(format!("no answer within {timeout:?}"))),
    }
}

impl Call<'_> {
    pub async fn send(self) -> Result<Response<Bytes>, Error> {
        within(self.timeout, async {
            let (head, body) = self.exchange().await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        })
        .await
    }

    async fn exchange(self) -> Result<Response<Limited<Incoming>>, BoxError> {
        let tls = self.trust.tls()?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);

        let url = self.url;
        let target = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterQuery]);
        let mut request = Request::builder().method(self.method).uri(target);
        if !url.username().is_empty() {
            let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let credentials: Vec<u8> = percent_decode_str(&credentials).collect();
            request = request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        if self.json.is_some() {
            request = request.header(header::CONTENT_TYPE, "application/json; charset=utf-8");
        }
        let response = client.request(request.body(Full::new(self.json.unwrap_or_default()))?).await?;
        Ok(response.map(|body| Limited::new(body, self.limit)))
    }
}

impl Trust {
    fn tls(self) -> Result<ClientConfig, BoxError> {
        let provider = super::tls::provider();
        let any = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let builder = match self {
            Self::SystemRoots => builder.with_native_roots().map_err(|error| format!("no CA certificates: {error}"))?,
            Self::AnyCertificate => builder.dangerous().with_custom_certificate_verifier(any),
        };
        Ok(builder.with_no_client_auth())
    }
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
