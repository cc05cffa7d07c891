//! A Silence in Alertmanager's terms, confined as its namespace's routes are.

use jiff::Timestamp;
use narthex_api::alertmanager::AlertmanagerSpec;
use narthex_api::silence::{SilenceMatcher, SilenceSpec};
use narthex_api::{Labels, ObjectId, Resource};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::version::{Version, v};
use serde_json::{Value, json};

use super::matcher::Matcher;
use super::route::{own_namespace, warn_of_other_namespace};
use super::{Base, RouteSettings};
use crate::config::Scope;
use crate::config::loader::alertmanager::check_matcher;

/// Before it, a silence gets a new id whenever it is changed through the API.
const SINCE: Version = v(0, 24);
/// Alertmanager moves a start that is past to the present.
const LONG_AGO: Timestamp = Timestamp::constant(946_684_800, 0);

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub matchers: Vec<Matcher>,
    pub comment: String,
    pub starts_at: Timestamp,
    pub ends_at: Timestamp,
}

impl Silence {
    /// As Alertmanager's API and `amtool silence import` take it.
    pub fn to_json(&self, created_by: &str) -> Value {
        json!({
            "matchers": Value::from_iter(self.matchers.iter().map(Matcher::to_api)),
            "startsAt": self.starts_at.to_string(),
            "endsAt": self.ends_at.to_string(),
            "createdBy": created_by,
            "comment": self.comment,
        })
    }
}

/// Silences do not depend on the base configuration, so they go on while that has an error.
pub fn settings(alertmanager: &ObjectId, spec: &AlertmanagerSpec) -> RouteSettings {
    Base::empty(alertmanager, spec).settings
}

/// The matcher that every silence of this object must have.
pub fn confinement(id: &ObjectId, settings: &RouteSettings) -> Option<Matcher> {
    settings.confines(&id.namespace).then(|| own_namespace(id))
}

pub fn render(object: &Resource, settings: &RouteSettings, scope: &mut Scope) -> Result<Silence> {
    scope.require("", SINCE)?;
    let spec: SilenceSpec = object.decode()?;
    let own = confinement(&object.id, settings);
    let mut matchers = scope.each("matchers", &spec.matchers, |scope, written| {
        let matcher = matcher(written, settings, scope)?;
        own.iter().for_each(|own| warn_of_other_namespace(&matcher, &own.value, scope));
        Ok(matcher)
    })?;
    let own = own.filter(|own| !matchers.contains(own));
    matchers.extend(own);
    let takes_all = |it: &Matcher| !it.operator.starts_with('!') && it.matches(&Labels::new());
    if settings.home.is_some() && matchers.iter().all(takes_all) {
        let error = scope.error(Code::InvalidMatcher, "matchers", "all pass an alert with no labels");
        return Err(error.hint("Alertmanager needs one that does not, such as alertname=~.+"));
    }

    let starts_at = spec.starts_at.as_deref().map_or(Ok(LONG_AGO), |text| time("startsAt", text, scope))?;
    let ends_at = time("endsAt", &spec.ends_at, scope)?;
    if ends_at <= starts_at {
        return Err(scope.error(Code::ConflictingFields, "endsAt", "is not after the start").hint("set a later time"));
    }
    Ok(Silence { matchers, comment: spec.comment, starts_at, ends_at })
}

fn matcher(written: &SilenceMatcher, settings: &RouteSettings, scope: &mut Scope) -> Result<Matcher> {
    let matcher = Matcher::new(&written.name, written.match_type.as_deref().unwrap_or("="), &written.value);
    let unknown = || scope.error(Code::InvalidMatcher, "matchType", "is not a match type").hint("use =, !=, =~ or !~");
    let matcher = matcher.ok_or_else(unknown)?;
    check_matcher(&matcher, ["name", "value"], settings.environment.classic_mode, scope)?;
    Ok(matcher)
}

/// In whole seconds, since Alertmanager's API returns less precision than it takes.
fn time(field: &str, text: &str, scope: &Scope) -> Result<Timestamp> {
    text.parse::<Timestamp>().and_then(|time| Timestamp::from_second(time.as_second())).map_err(|_| {
        let error = scope.error(Code::InvalidValue, field, "is not a time before the year 9999");
        error.hint("write it as 2030-01-31T22:00:00Z")
    })
}
