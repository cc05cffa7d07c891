//! The client of the API server, as the flags and the kubeconfig describe it.

mod api;
mod backoff;
mod credentials;
mod error;
mod gate;
mod guard;
mod kubeconfig;
mod route;
mod transport;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, header};
use kube::config::KubeconfigError;
use kube::{Client, Config};
use narthex_syntax::duration::period;

pub use self::api::{Api, Query, Result};
pub use self::backoff::Backoff;
pub use self::error::{api_error, undecodable};
pub use self::gate::Gate;
use self::guard::{Counter, Guard};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct AsUser {
    #[command(flatten)]
    cluster: Cluster,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user. Repeat it for more
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    #[command(flatten)]
    cluster: Cluster,
    /// How long the API server may take to answer [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = period)]
    request_timeout: Option<Duration>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER")]
    impersonate: Option<String>,
    #[arg(skip)]
    impersonate_groups: Vec<String>,
    /// The API server's address, when there is neither a kubeconfig nor a service account
    #[arg(long, value_name = "URL")]
    apiserver: Option<String>,
    /// The client certificate for --apiserver
    #[arg(long, value_name = "FILE")]
    cert_file: Option<String>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE")]
    key_file: Option<String>,
    /// The CA that signed the certificate of --apiserver
    #[arg(long, value_name = "FILE")]
    ca_file: Option<String>,
    /// Do not verify the certificate of --apiserver
    #[arg(long)]
    tls_insecure: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the service account: {0}")]
    ServiceAccount(kube::config::InClusterError),
    /// The parser's message would quote the file, tokens and all.
    #[error("the kubeconfig is malformed; try `kubectl config view`")]
    MalformedKubeconfig,
    #[error("no cluster to talk to: {0}; name one with --kubeconfig and --context")]
    Kubeconfig(KubeconfigError),
    #[error("--apiserver is not a URL: {0}")]
    Address(http::uri::InvalidUri),
    #[error("cannot set up a client: {0}")]
    Transport(tower::BoxError),
}

impl From<Cluster> for Connection {
    fn from(cluster: Cluster) -> Self {
        Self { cluster, ..Self::default() }
    }
}

impl From<AsUser> for Connection {
    fn from(AsUser { cluster, user, groups }: AsUser) -> Self {
        Self { cluster, impersonate: user, impersonate_groups: groups, ..Self::default() }
    }
}

impl Connection {
    /// A client that refuses to write, though it lets dry runs and access reviews through.
    pub async fn read_only(&self) -> Result<Api, ConnectError> {
        self.connect(Arc::default(), Box::new(|_, _| {})).await.map(Api::assuming_ready)
    }

    /// A client for a command that writes.
    pub async fn writable(&self) -> Result<Api, ConnectError> {
        let gate = Arc::<Gate>::default();
        gate.open();
        self.connect(gate, Box::new(|_, _| {})).await.map(Api::assuming_ready)
    }

    pub async fn connect(&self, gate: Arc<Gate>, count: Counter) -> Result<Api, ConnectError> {
        let mut config = self.config().await?;
        config.auth_info.impersonate = given(&self.impersonate).or(config.auth_info.impersonate);
        if !self.impersonate_groups.is_empty() {
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        let agent = HeaderValue::from_static(concat!("narthex/", env!("CARGO_PKG_VERSION")));
        config.headers.push((header::USER_AGENT, agent));
        let namespace = config.default_namespace.clone();
        let inner = transport::client(config).map_err(ConnectError::Transport)?;
        let guard = Arc::new(Guard { inner, gate, count, timeout: self.request_timeout.unwrap_or(DEFAULT_TIMEOUT) });
        Ok(Api::new(Client::new(tower::service_fn(move |request| guard.clone().send(request)), namespace)))
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let Cluster { kubeconfig, context } = &self.cluster;
        let is_named = kubeconfig.is_some() || context.is_some();
        if !is_named && std::env::var_os("KUBECONFIG").is_none_or(|path| path.is_empty()) {
            if let Some(address) = given(&self.apiserver) {
                return self.direct(&address);
            }
            if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
                return Config::incluster().map_err(ConnectError::ServiceAccount);
            }
        }
        kubeconfig::load(kubeconfig.as_deref(), context.as_deref()).await.map_err(|error| match error {
            KubeconfigError::Parse(_) => ConnectError::MalformedKubeconfig,
            error => ConnectError::Kubeconfig(error),
        })
    }

    fn direct(&self, address: &str) -> Result<Config, ConnectError> {
        let url = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
        let mut config = Config::new(url.parse().map_err(ConnectError::Address)?);
        config.auth_info.client_certificate = given(&self.cert_file);
        config.auth_info.client_key = given(&self.key_file);
        config.root_cert_file = given(&self.ca_file).map(Into::into);
        config.accept_invalid_certs = self.tls_insecure;
        Ok(config)
    }
}

/// Templates pass a flag with an empty value to mean its default.
fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}
