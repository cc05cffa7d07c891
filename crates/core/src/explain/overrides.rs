//! The link `overrides`, of a PrometheusRule and of an AlertOverride.

use narthex_api::status::Overrides;

use super::chain::{Link, counted};
use super::selection::Selector;
use super::validity::Rendered;
use super::{Subject, reported};
use crate::plan::Owner;

const LINK: &str = "overrides";

/// By the status where there is one, since a tenant may not see the overrides of the workload's namespace.
pub fn of(subject: &Subject, selector: &Selector, rendered: &Rendered) -> Option<Overrides> {
    let planned = || rendered.plan.as_ref()?.fragment(&Owner::Object(subject.resource.id.clone()))?.overrides.clone();
    reported::current(subject, selector).and_then(|binding| binding.overrides).or_else(|| planned().map(|it| *it))
}

pub fn link(overrides: Option<&Overrides>) -> Link {
    let Some(Overrides { total, disabled, alerts }) = overrides else {
        return Link::unchecked(LINK, "you may not read the workload, and the status does not tell");
    };
    if *total <= 0 {
        return Link::broken(LINK, "it changes no rule", "see the warnings above, or those in its status");
    }
    let finding = format!("{} overridden, {disabled} of them disabled", counted(*total as usize, "rule"));
    let link = if *disabled > 0 { Link::held(LINK, finding) } else { Link::ok(LINK, finding) };
    link.details(alerts.iter().map(|alert| format!("{}: {alert}", alert.rule)))
}
