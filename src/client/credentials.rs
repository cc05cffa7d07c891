//! A kubeconfig's client certificate and credential plugin, where kube is stricter or says less than kubectl.

use std::io::ErrorKind;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::Config;
use kube::client::{AuthError, ConfigExt};
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::BoxError;

use crate::web::tls::provider;

/// The TLS settings. The client certificate is taken out of `config`, since kube refuses one of X.509 version 1.
pub fn tls(config: &mut Config) -> Result<ClientConfig, BoxError> {
    let identity = take_identity(&mut config.auth_info)?;
    if identity.is_some() {
        // kubectl runs no plugin for a user who has a certificate.
        config.auth_info.exec = None;
    }
    let mut tls = config.rustls_client_config()?;
    if let Some(identity) = identity {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

fn take_identity(user: &mut AuthInfo) -> Result<Option<CertifiedKey>, String> {
    let (certificate, key) = (user.client_certificate_data.take(), user.client_key_data.take());
    let certificate = read("client-certificate", certificate.as_deref(), user.client_certificate.take())?;
    let key = read("client-key", key.as_ref().map(|key| key.expose_secret()), user.client_key.take())?;
    match (certificate, key) {
        (None, None) => Ok(None),
        (Some(certificate), Some(key)) => identity(&certificate, &key).map(Some),
        _ => Err("the user has only one of client-certificate and client-key; set both".into()),
    }
}

fn read(field: &str, data: Option<&str>, file: Option<String>) -> Result<Option<Vec<u8>>, String> {
    match (data.filter(|data| !data.is_empty()), file.filter(|file| !file.is_empty())) {
        (Some(data), _) => {
            STANDARD.decode(data.replace(['\r', '\n'], "")).map(Some).map_err(|_| format!("{field}-data is not base64"))
        }
        (_, Some(file)) => {
            std::fs::read(&file).map(Some).map_err(|error| format!("cannot read {field} {file}: {error}"))
        }
        (None, None) => Ok(None),
    }
}

fn identity(certificate: &[u8], key: &[u8]) -> Result<CertifiedKey, String> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(certificate).map_while(Result::ok).collect();
    let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let certified = leaf.ok_or("client-certificate is not a PEM certificate")?.1.public_key().raw.to_vec();
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "client-key is not an unencrypted PEM key")?;
    let key = (provider().key_provider.load_private_key(key))
        .map_err(|_| "client-key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")?;
    if key.public_key().is_some_and(|public| *public != *certified) {
        return Err("client-key does not belong to client-certificate".into());
    }
    Ok(CertifiedKey::new(chain, key))
}

/// Names the plugin that failed. kube's own messages would quote its output, which may hold a token.
pub fn explain(error: kube::Error, user: &AuthInfo) -> BoxError {
    let (kube::Error::Auth(cause), Some(exec)) = (&error, &user.exec) else { return error.into() };
    let problem = match cause {
        AuthError::AuthExecStart(cause) if cause.kind() == ErrorKind::NotFound => match &exec.install_hint {
            Some(hint) => format!("is not installed.\n{}", hint.trim()),
            None => "is not installed; install it, or put it on the PATH".into(),
        },
        AuthError::AuthExecStart(cause) => format!("cannot be started: {cause}"),
        AuthError::AuthExecRun { out, .. } => {
            format!("failed ({}). {}", out.status, String::from_utf8_lossy(&out.stderr).trim())
        }
        AuthError::AuthExecParse(_) => "printed something other than an ExecCredential".into(),
        _ => return error.into(),
    };
    format!("the kubeconfig's credential plugin {} {problem}", exec.command.as_deref().unwrap_or_default()).into()
}
