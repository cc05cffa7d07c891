//! A live cluster, read page by page through a client that cannot write.

use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use narthex_api::{ApiError, Cause};
use narthex_syntax::json::text;
use narthex_syntax::url::escape;
use narthex_upgrade::contents::{BINDINGS, CRD, ROLES, Release, WEBHOOKS, WORKLOADS};
use narthex_upgrade::crd::Definition;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::Result;
use crate::client::{self, Api, Connection};

const CRDS: &str = "apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Pages are small, since one CRD or ConfigMap may have a megabyte.
const SMALL_PAGE: usize = 50;
const PAGE: usize = 500;

/// Kinds that make sense only together, and where they are served.
const AREAS: [(&str, &[&str]); 6] = [
    ("apis/rbac.authorization.k8s.io/v1", &[ROLES[0], ROLES[1], BINDINGS[0], BINDINGS[1]]),
    ("apis/admissionregistration.k8s.io/v1", &WEBHOOKS),
    ("apis/apps/v1", &WORKLOADS),
    ("api/v1", &["Service"]),
    ("api/v1", &["ConfigMap"]),
    ("apis/monitoring.coreos.com/v1", &["PrometheusRule"]),
];

pub struct Cluster {
    label: String,
    api: Api,
    runtime: Runtime,
}

impl Cluster {
    pub fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let named = client::Cluster { kubeconfig: kubeconfig.map(Into::into), context: context.map(Into::into) };
        let api = runtime.block_on(Connection::from(named).read_only())?;
        Ok(Self { label: format!("cluster:{}", context.unwrap_or_default()), api, runtime })
    }

    pub fn crds(&self) -> Result<Vec<Value>> {
        self.all(CRDS, CRD).map_err(|error| self.failure("CRDs", &error))
    }

    /// All that may belong to an operator. What the user may not list is left out of the comparison, with a note.
    pub fn release(&self, notes: &mut Vec<String>) -> Result<Release> {
        let (mut objects, mut read_kinds) = (self.crds()?, vec![CRD]);
        for (api, kinds) in AREAS {
            let lists = kinds.iter().map(|kind| self.all(&format!("{api}/{}s", kind.to_lowercase()), kind));
            match lists.collect::<client::Result<Vec<_>>>() {
                Ok(lists) => objects.extend(lists.into_iter().flatten()),
                Err(error) if error.is_not_found() => {}
                Err(error) if error.is_forbidden() => {
                    notes.push(format!(
                        "Not compared, for want of permission to list in {}: {}.",
                        self.label,
                        kinds.join(", ")
                    ));
                    continue;
                }
                Err(error) => return Err(self.failure(&kinds.join(", "), &error)),
            }
            read_kinds.extend(kinds);
        }
        Ok(Release { label: self.label.clone(), objects, read_kinds: Some(read_kinds), ..Release::default() })
    }

    /// Every object of these CRDs, in its storage version where that is served.
    pub fn stored_objects(&self, crds: &[Value], visit: &mut dyn FnMut(Value)) -> Result<()> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} objects, {wide_msg}")?;
        let progress = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
        for crd in crds.iter().map(Definition::new) {
            let Some(version) = crd.fullest() else { continue };
            progress.set_message(crd.name.to_owned());
            let listed = self.list(
                &format!("apis/{}/{}/{}", crd.group(), version.name, crd.plural()),
                PAGE,
                &mut |page, remaining| {
                    progress.inc(page.len() as u64);
                    progress.set_length(progress.position() + remaining);
                    page.into_iter().for_each(&mut *visit);
                },
            );
            listed.map_err(|error| self.failure(crd.name, &error))?;
        }
        Ok(())
    }

    fn failure(&self, what: &str, error: &ApiError) -> Box<dyn std::error::Error> {
        format!("cannot list {what} in {}: {error}", self.label.trim_end_matches(':')).into()
    }

    fn all(&self, path: &str, kind: &str) -> client::Result<Vec<Value>> {
        let mut objects = Vec::new();
        let size = if kind == CRD || kind == "ConfigMap" { SMALL_PAGE } else { PAGE };
        self.list(path, size, &mut |page, _| objects.extend(page))?;
        // The items of Kubernetes' own lists do not name their kind.
        objects.iter_mut().filter(|object| object.is_object()).for_each(|object| object["kind"] = kind.into());
        Ok(objects)
    }

    /// `visit` is given each page, and the number of objects after it.
    fn list(&self, path: &str, size: usize, visit: &mut dyn FnMut(Vec<Value>, u64)) -> client::Result<()> {
        let mut next = String::new();
        loop {
            let token = escape(&next, "");
            let url = format!("/{path}?limit={size}&continue={token}");
            let page = self.runtime.block_on(self.api.get(&url))?;
            let mut page = page.ok_or_else(|| ApiError::new(Cause::NotFound, "the server does not have this kind"))?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                visit(items, page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0));
            }
            next = text(&page["metadata"]["continue"]).into();
            if next.is_empty() {
                return Ok(());
            }
        }
    }
}
