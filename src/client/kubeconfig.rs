//! Reads a kubeconfig by kubectl's rules, where kube's differ.

use std::path::Path;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

pub async fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config, KubeconfigError> {
    let kubeconfig = file.map_or_else(from_environment, Kubeconfig::read_from)?;
    let proxy = own_proxy(&kubeconfig, context).map(str::parse).transpose().map_err(KubeconfigError::ParseProxyUrl)?;
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    // `NO_PROXY` makes exceptions only to the environment's proxy.
    config.proxy_url = proxy.or(config.proxy_url);
    Ok(config)
}

/// `KUBECONFIG` may list files that do not exist. If none does, kube names the first.
fn from_environment() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files: Vec<_> = std::env::split_paths(&listed).filter(|file| file.exists()).collect();
    if files.is_empty() {
        return Kubeconfig::read();
    }
    files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))
}

fn own_proxy<'a>(kubeconfig: &'a Kubeconfig, context: Option<&str>) -> Option<&'a str> {
    let context = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == context)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}
