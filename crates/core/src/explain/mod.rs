//! `narthex explain`: the chain from an object to its effect, link by link.
//!
//! The judging is done with the operator's own index and plan, and learns of the outside only through a [`ClusterView`]:
//! a live cluster, or [`Files`]. What a cluster cannot tell makes a link unchecked, and never broken.

mod application;
mod chain;
mod files;
pub(crate) mod matching;
mod namespace;
mod overrides;
mod paging;
mod reported;
mod routes;
mod rules;
mod scrape;
mod selection;
mod servers;
mod silences;
pub(crate) mod targets;
mod validity;
pub mod view;
mod workload;

use std::sync::Arc;

use narthex_api::resource::string_map;
use narthex_api::{Collection, Kind, Labels, ObjectId, Resource};
use narthex_schema::diagnostic::Diagnostic;
use narthex_syntax::json::{items, text};
use serde_json::Value;

use self::application::Application;
pub use self::application::explain_application;
use self::chain::{Chain, Link};
pub use self::chain::{Report, printable};
pub(crate) use self::chain::{counted, few};
pub use self::files::Files;
pub use self::namespace::explain_namespace;
use self::selection::Selector;
pub(crate) use self::selection::VisibleObjects;
pub(crate) use self::servers::running;
use self::validity::Rendered;
pub use self::view::ClusterView;

/// The object that was asked about.
struct Subject<'a> {
    cluster: &'a dyn ClusterView,
    /// With its status, where it has one.
    object: Value,
    resource: Arc<Resource>,
    /// The labels of an alert to route.
    alert: &'a Labels,
    /// For a monitor, the one among all that it selects that was asked about.
    application: Option<&'a Application>,
}

pub fn explain(cluster: &dyn ClusterView, id: &ObjectId, alert: &Labels) -> Result<Report, String> {
    let chains = match cluster.refusals().and_then(|all| all.get(id)) {
        Some(errors) => vec![refused(errors)],
        None => {
            let object = existing(cluster, Collection::of(id.kind), &id.namespace, &id.name)?;
            Subject { alert, ..Subject::new(cluster, id.kind, object) }.chains()
        }
    };
    Ok(Report::new(id.to_string(), chains))
}

pub(crate) fn existing(
    cluster: &dyn ClusterView,
    kind: Collection,
    namespace: &str,
    name: &str,
) -> Result<Value, String> {
    let absent =
        || format!("{} {namespace}/{name} was not found; check its name, and its namespace with -n", kind.kind);
    cluster.get(kind, namespace, name)?.ok_or_else(absent)
}

fn refused(errors: &[Diagnostic]) -> Chain {
    let what = "the API server would refuse it";
    Chain::of(errors.split_first().map(|(first, others)| Link::rejection(what, first).details(others)))
}

impl<'a> Subject<'a> {
    fn new(cluster: &'a dyn ClusterView, kind: Kind, object: Value) -> Self {
        static NO_ALERT: Labels = Labels::new();
        let resource = Resource::from_object(kind, &object).into();
        Self { cluster, resource, object, alert: &NO_ALERT, application: None }
    }

    fn chains(&self) -> Vec<Chain> {
        if self.resource.id.kind.is_workload() { vec![workload::chain(self)] } else { chains(self) }
    }

    /// Those of all its groups, where it is a PrometheusRule.
    fn rules(&self) -> impl Iterator<Item = &Value> {
        items(&self.object["spec"]["groups"]).iter().flat_map(|group| items(&group["rules"]))
    }

    fn alerts(&self) -> usize {
        self.rules().filter(|rule| !text(&rule["alert"]).is_empty()).count()
    }

    fn has_alerts(&self) -> bool {
        self.alerts() > 0
    }

    /// Its chains, for a report that is about something else.
    fn named_chains(&self) -> Vec<Chain> {
        self.chains().into_iter().map(|chain| chain.starting_at(&self.resource.id)).collect()
    }
}

/// One for each workload that selects the subject.
fn chains(subject: &Subject) -> Vec<Chain> {
    let follow = |selector: Selector| {
        let mut chain = Chain { workload: selector.id.as_ref().map(ToString::to_string), ..Chain::default() };
        if chain.add(selector.link.clone())
            && let Some(rendered) = validity::judge(subject, &selector, &mut chain)
        {
            to_its_effect(subject, &selector, &rendered, &mut chain);
        }
        if subject.cluster.is_live() && !chain.is_broken() {
            chain.links.extend(reported::of_selected(subject, &selector));
        }
        chain
    };
    selection::selectors(subject).into_iter().map(follow).collect()
}

/// The links after `valid`.
fn to_its_effect(subject: &Subject, selector: &Selector, rendered: &Rendered, chain: &mut Chain) {
    let onward: fn(&Subject, &Selector) -> Vec<Link> = match subject.resource.id.kind {
        Kind::PrometheusRule => {
            let overridden = overrides::of(subject, selector, rendered);
            chain.links.extend(overridden.as_ref().map(|it| overrides::link(Some(it))));
            let disabled = overridden.map_or(0, |it| it.disabled.max(0) as usize);
            rules::follow(subject, selector, disabled, chain);
            if disabled < subject.alerts() { paging::of_rule } else { |_, _| Vec::new() }
        }
        Kind::AlertOverride => {
            return chain.links.push(overrides::link(overrides::of(subject, selector, rendered).as_ref()));
        }
        Kind::Silence => return silences::follow(subject, selector, chain),
        Kind::AlertmanagerConfig => {
            routes::follow(subject, selector, rendered, chain);
            paging::of_config
        }
        Kind::ServiceMonitor | Kind::PodMonitor | Kind::Probe | Kind::ScrapeConfig => {
            scrape::follow(subject, selector, &rendered.jobs, chain);
            |_, _| Vec::new()
        }
        // Nothing selects a workload.
        Kind::Prometheus | Kind::PrometheusAgent | Kind::Alertmanager | Kind::ThanosRuler => return,
    };
    if !chain.is_broken() {
        reported::stand_in(subject, selector, chain);
    }
    if !chain.is_broken() {
        chain.links.extend(onward(subject, selector));
    }
}

fn labels(object: &Value) -> Labels {
    string_map(&object["metadata"]["labels"])
}

fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let conditions = items(&status["conditions"]);
    conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}
