//! A tenant's routes and inhibit rules, confined to its namespace.

use std::collections::BTreeMap;

use narthex_api::alertmanager_config::{self as api, InhibitRule, Route};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::duration;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::matcher::Matcher;
use super::receiver::{check_templates, entries};
use super::{Author, list, name_prefix};
use crate::config::loader::alertmanager::{MATCHER_LISTS, check_matcher};
use crate::config::{Mapping, Scope, Setting};

const NAMESPACE: &str = "namespace";

const ROUTE_FIELDS: &[&str] = &[
    "receiver",
    "groupBy",
    "groupWait",
    "groupInterval",
    "repeatInterval",
    "matchers",
    "continue",
    "routes",
    "muteTimeIntervals",
    "activeTimeIntervals",
    "labels",
];
const MATCHER_FIELDS: &[&str] = &["name", "value", "matchType", "regex"];

/// The matcher that confines a route or an inhibit rule to an object's namespace.
pub(super) fn own_namespace(id: &narthex_api::ObjectId) -> Matcher {
    Matcher { name: NAMESPACE.into(), operator: "=", value: id.namespace.to_string() }
}

impl Author<'_> {
    pub(super) fn top_route(self, route: &Route, scope: &mut Scope) -> Result<Value> {
        if route.receiver.is_empty() {
            let error = scope.error(Code::MissingField, "receiver", "is missing, and the top route needs one");
            return Err(error.hint("name one of spec.receivers"));
        }
        self.route(route, &route.routes, scope).map(Setting::into_value)
    }

    /// The children are borrowed, as a copy at each level would cost the tree's size times its depth. That depth is
    /// bounded by the JSON that `Resource::decode` takes.
    fn route(self, route: &Route, children: &[Value], scope: &mut Scope) -> Result<Mapping> {
        let names = route.mute_time_intervals.len() + route.active_time_intervals.len();
        scope.charge("", names * name_prefix(self.id).len(), "each time interval's name begins with the object's")?;
        let qualified = |names: &[String]| names.iter().map(|name| self.qualified(name)).collect::<Vec<_>>();
        let mut out = Mapping::new();
        out.set("receiver", (!route.receiver.is_empty()).then(|| self.qualified(&route.receiver)));
        out.set("group_by", &route.group_by);
        out.extend(self.matchers("matchers", "", &route.matchers, scope)?);
        out.set("continue", route.r#continue.filter(|goes_on| *goes_on));
        out.set_text("group_wait", &route.group_wait);
        for (key, field, period) in [
            ("group_interval", "groupInterval", &route.group_interval),
            ("repeat_interval", "repeatInterval", &route.repeat_interval),
        ] {
            if period.as_deref().is_some_and(|period| duration::prometheus(period).is_ok_and(|time| time.is_zero())) {
                scope.warn(Code::NoEffect, field, "cannot be zero, so the parent route's is used");
            } else {
                out.set_text(key, period);
            }
        }
        out.set("mute_time_intervals", qualified(&route.mute_time_intervals));
        out.set("active_time_intervals", qualified(&route.active_time_intervals));
        out.set("labels", entries("labels", &route.labels, scope));
        for (index, label) in route.labels.iter().enumerate() {
            scope.at(&format!("labels[{index}].value"), |scope| check_templates(&label.value.as_str().into(), scope));
        }
        let below = Self { confined: false, ..self };
        let routes = list(scope, "routes", children, |scope, child| {
            let (child, grandchildren) = decode_route(child, scope)?;
            below.route(&child, grandchildren, scope)
        });
        Ok(out.with("routes", routes?))
    }

    pub(super) fn inhibit_rule(self, rule: &InhibitRule, scope: &mut Scope) -> Result<Mapping> {
        let mut out = self.matchers("targetMatch", "target_", &rule.target_match, scope)?;
        out.extend(self.matchers("sourceMatch", "source_", &rule.source_match, scope)?);
        Ok(out.with("equal", &rule.equal))
    }

    /// `matchers`, or for old versions `match` and `match_re`, each after the prefix.
    fn matchers(self, field: &str, prefix: &str, written: &[api::Matcher], scope: &mut Scope) -> Result<Mapping> {
        let mut matchers = scope.each(field, written, |scope, matcher| self.matcher(matcher, scope))?;
        if self.confined {
            let own = own_namespace(self.id);
            let is_route = prefix.is_empty();
            if scope.version < MATCHER_LISTS {
                matchers.retain(|matcher| matcher.name != NAMESPACE || is_route && matcher.is_regex());
            }
            if is_route || !matchers.contains(&own) {
                matchers.push(own);
            }
        }
        if scope.version >= MATCHER_LISTS {
            let texts: Vec<_> = matchers.iter().map(ToString::to_string).collect();
            return Ok(Mapping::new().with(&format!("{prefix}matchers"), texts));
        }
        let (mut exact, mut patterns) = (Mapping::new(), Mapping::new());
        for matcher in matchers {
            let map = if matcher.is_regex() { &mut patterns } else { &mut exact };
            if map.0.insert(matcher.name.clone(), matcher.value.into()).is_some() {
                let message = format!("tests {:?} twice, which needs version {MATCHER_LISTS}", matcher.name);
                return Err(scope.error(Code::UnsupportedVersion, field, message).hint("keep one of the two"));
            }
        }
        Ok(Mapping::new().with(&format!("{prefix}match"), exact).with(&format!("{prefix}match_re"), patterns))
    }

    fn matcher(self, written: &api::Matcher, scope: &mut Scope) -> Result<Matcher> {
        if written.regex {
            scope.warn(Code::Deprecated, "regex", "is deprecated in favour of matchType, which wins over it");
        }
        let operator = match written.match_type.as_str() {
            "" if written.regex => "=~",
            "" => "=",
            operator => scope.require("matchType", MATCHER_LISTS).map(|()| operator)?,
        };
        let Some(matcher) = Matcher::new(&written.name, operator, &written.value) else {
            let error = scope.error(Code::InvalidMatcher, "matchType", format!("{operator:?} is not a match type"));
            return Err(error.hint("use =, !=, =~ or !~"));
        };
        check_matcher(&matcher, ["name", "value"], self.settings.environment.classic_mode, scope)?;
        if self.confined {
            warn_of_other_namespace(&matcher, &self.id.namespace, scope);
        }
        Ok(matcher)
    }
}

/// For an object that is confined to `namespace`.
pub(super) fn warn_of_other_namespace(matcher: &Matcher, namespace: &str, scope: &mut Scope) {
    if matcher.name == NAMESPACE
        && is_cheap_to_match(matcher)
        && !matcher.matches(&[(NAMESPACE.into(), namespace.into())].into())
    {
        let message = format!("excludes namespace {namespace}, the only one whose alerts this object may see");
        scope.warn(Code::NoEffect, "", message);
    }
}

/// A counted repeat or a Unicode class can compile to megabytes, which is too much to spend on a warning.
fn is_cheap_to_match(matcher: &Matcher) -> bool {
    !matcher.is_regex() || matcher.value.len() <= 1024 && !matcher.value.contains(['{', '\\'])
}

/// The API server keeps nested routes as they were written, so here is all that their schema would have checked.
/// Returns the route without its children, and those as they were written.
fn decode_route<'v>(written: &'v Value, scope: &mut Scope) -> Result<(Route, &'v [Value])> {
    let mut fields = known_fields(written, ROUTE_FIELDS, scope)?;
    let children = fields.get("routes").and_then(|&routes| routes.as_array());
    if children.is_some() {
        fields.remove("routes");
    }
    let mut fields = owned(fields);
    if let Some(Value::Array(matchers)) = fields.get_mut("matchers") {
        *matchers = scope.each("matchers", matchers, |scope, matcher| {
            let mut fields = owned(known_fields(matcher, MATCHER_FIELDS, scope)?);
            fields.entry("name").or_insert("".into());
            for (field, value) in &fields {
                let fits = if field == "regex" { value.is_boolean() } else { value.is_string() };
                if !fits {
                    let error = scope.error(Code::SchemaViolation, field, format!("cannot be {value}"));
                    return Err(error.hint("regex is true or false; put the other fields in quotes"));
                }
            }
            Ok(Value::Object(fields))
        })?;
    }
    let fields = Value::Object(fields);
    let route = Route::deserialize(&fields).map_err(|error| {
        let is_wrong =
            |field: &&str| fields.get(field).is_some_and(|value| Route::deserialize(&json!({*field: value})).is_err());
        let field = ROUTE_FIELDS.iter().copied().find(is_wrong).unwrap_or_default();
        scope.error(Code::SchemaViolation, field, error.to_string()).hint("write it as in spec.route")
    })?;
    Ok((route, children.map_or(&[], Vec::as_slice)))
}

type Fields<'v> = BTreeMap<&'static str, &'v Value>;

fn owned(fields: Fields) -> Map<String, Value> {
    fields.into_iter().map(|(name, value)| (name.into(), value.clone())).collect()
}

/// Like upstream's decoder, it takes names in any letter case, and null for a field that is absent.
fn known_fields<'v>(written: &'v Value, known: &[&'static str], scope: &Scope) -> Result<Fields<'v>> {
    let Value::Object(written) = written else {
        return Err(scope.error(Code::SchemaViolation, "", "is not an object").hint("write it as in spec.route"));
    };
    let mut fields = Fields::new();
    for (name, value) in written {
        let Some(field) = known.iter().find(|field| field.eq_ignore_ascii_case(name)) else {
            let hint = match narthex_schema::closest(name, known.iter().copied()) {
                Some(meant) => format!("did you mean {meant}?"),
                None => format!("use one of {}", known.join(", ")),
            };
            return Err(scope.error(Code::UnknownField, name, "is not a known field").hint(hint));
        };
        if !value.is_null() {
            fields.insert(field, value);
        }
    }
    Ok(fields)
}
