//! What the operator would change in a cluster, found with the same watches and plans, and no write.

use std::collections::BTreeMap;
use std::sync::Arc;

use narthex_api::{ObjectId, unknown_fields};
use narthex_core::plan::narrow;
use narthex_core::reconcile::Reconciler;
use narthex_schema::diagnostic::{Code, Diagnostic};
use narthex_upgrade::behaviour::{self, Behaviour};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::reconcile::{Driver, Undriven};
use super::settings::Settings;
use super::{Operator, informers, startup};

pub struct Preview {
    pub changes: Behaviour,
    /// The errors for which an object would be rejected, each with the workload that rejects it.
    pub rejections: Vec<(ObjectId, ObjectId, Diagnostic)>,
    /// The fields that would be ignored, images of another version, and what would run in place of a rejected object.
    pub warnings: Vec<(ObjectId, Diagnostic)>,
    pub workloads: usize,
}

pub async fn preview(settings: Settings) -> Result<Preview, String> {
    let api = settings.connection.read_only().await.map_err(|error| error.to_string())?;
    let options = startup::complete(settings.options.clone(), &api).await.map_err(|error| error.to_string())?;
    let operator = Operator::new(settings, options, api, Arc::default(), watch::channel(false).1);
    let mut watches = JoinSet::new();
    informers::start(&operator, &mut watches).await;
    if let Some(gap) = operator.watches.unlisted(&operator.index()).first() {
        return Err(format!("cannot read {gap}; use other credentials, or narrow --namespaces"));
    }
    compare(&operator).await
}

async fn compare(operator: &Arc<Operator>) -> Result<Preview, String> {
    let workloads: Vec<_> = operator.index().workloads().cloned().collect();
    let (mut objects, mut rejections) = (BTreeMap::new(), Vec::new());
    for id in &workloads {
        let mut driver = Driver::new(operator.clone(), id.clone());
        let driven = driver.drive(None, Reconciler::preview, |preview| Some(&mut preview.as_mut().ok()?.plan)).await;
        let preview = match driven {
            Ok((_, preview)) => preview.map_err(|error| format!("{id}: {error}"))?,
            Err(Undriven::Gone) => continue,
            Err(Undriven::Undecodable(error)) => {
                rejections.push((id.clone(), id.clone(), error));
                continue;
            }
            Err(Undriven::Panicked) => return Err(format!("planning {id} has panicked; this is a bug in narthex")),
        };
        let is_worth_telling = |found: &Diagnostic| {
            found.is_error()
                || found.path == narrow::FIELD
                || matches!(found.code, Code::UnknownField | Code::VersionMismatch | Code::KeptRevision)
        };
        let findings = preview.plan.findings(id).filter(|(_, found)| is_worth_telling(found));
        rejections.extend(findings.map(|(object, found)| (object.clone(), id.clone(), found.clone())));
        // Several workloads share a Service.
        objects.extend(preview.objects.into_iter().map(|(key, old, new)| (key, (old, new))));
    }
    let (old, new): (Vec<_>, Vec<_>) = objects.into_values().unzip();
    let [old, new] = [old, new].map(|objects| Vec::from_iter(objects.into_iter().flatten()));
    let changes = behaviour::compare(&old, &new, &operator.index().sources.secret_texts());
    let (rejections, warnings): (_, Vec<_>) = rejections.into_iter().partition(|(.., found)| found.is_error());
    let mut warnings = Vec::from_iter(warnings.into_iter().map(|(object, _, found)| (object, found)));
    // No plan has those that nothing selects.
    for resource in operator.index().resources().filter(|resource| !resource.id.kind.is_workload()) {
        warnings.extend(unknown_fields(resource).into_iter().map(|found| (resource.id.clone(), found)));
    }
    Ok(Preview { changes, rejections, warnings, workloads: workloads.len() })
}
