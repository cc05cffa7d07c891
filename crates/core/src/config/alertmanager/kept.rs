//! Takes a published `alertmanager.yaml` apart again, and fits a tenant from it to the Alertmanager as it is now.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::json::{items, text};
use serde_json::{Value, json};

use super::offer::Borrowings;
use super::route::own_namespace;
use super::{BaseDocument, RouteSettings, Tenant, files, parse};
use crate::config::Scope;
use crate::config::loader::Origin;
use crate::config::loader::alertmanager::MATCHER_LISTS;

const CONTENTS: &str = "# inhibit rules of ";
const ENDING: &str = "# route that ends of ";
const BORROWINGS: &str = "# shared receivers of ";

/// Comments for the end of the file, with what nothing else would tell: whose the inhibit rules are, which have no
/// names, which routes are tenants' although they end, and which receivers are copies of the base's.
pub fn table_of_contents(tenants: &[&Tenant]) -> String {
    let counts: BTreeMap<_, _> =
        tenants.iter().map(|tenant| (&tenant.key, items(&tenant.config["inhibit_rules"]).len())).collect();
    let counts = counts.iter().filter(|(_, count)| **count > 0);
    let mut lines: Vec<_> = counts.map(|(key, count)| format!("{CONTENTS}{key}: {count}\n")).collect();
    for tenant @ Tenant { key, borrowings, .. } in tenants {
        lines.extend(tenant.ends().then(|| format!("{ENDING}{key}\n")));
        if !borrowings.is_empty() {
            // Encoded, since a tenant's name for a receiver could otherwise end the comment.
            lines.push(format!("{BORROWINGS}{key}: {}\n", BASE64_STANDARD.encode(json!(borrowings).to_string())));
        }
    }
    lines.concat()
}

fn borrowings_in(file: &str) -> BTreeMap<&str, Borrowings> {
    let noted = file.lines().filter_map(|line| line.strip_prefix(BORROWINGS)?.split_once(": "));
    let decode = |text| serde_json::from_slice(&BASE64_STANDARD.decode(text).ok()?).ok();
    noted.filter_map(|(key, text)| Some((key, decode(text)?))).collect()
}

/// Undoes [`BaseDocument::merge`]. `files` are the other keys of the Secret.
pub fn take_apart(file: &str, files: BTreeMap<String, Vec<u8>>) -> Option<(BaseDocument, Vec<(ObjectId, Tenant)>)> {
    let mut config = parse(file).ok().filter(|config| config["route"].is_object())?;
    let mut tenants: BTreeMap<String, Value> = BTreeMap::new();

    // A base that is an AlertmanagerConfig has qualified names too.
    let base_key = key_in(&config["route"]["receiver"]).map(str::to_owned);
    let mut ending: BTreeSet<_> = file.lines().filter_map(|line| line.strip_prefix(ENDING)).collect();
    take_from(&mut config["route"], "routes", |route| {
        let key = key_in(&route["receiver"]).filter(|key| base_key.as_deref() != Some(key));
        let key = key.filter(|key| route["continue"] == true || ending.remove(*key));
        key.map(|key| tenants.insert(key.into(), json!({"route": route}))).is_some()
    });
    for section in ["receivers", "mute_time_intervals"] {
        take_from(&mut config, section, |item| {
            key_in(&item["name"]).and_then(|key| tenants.get_mut(key)).map(|it| push(it, section, item)).is_some()
        });
    }

    let counts = file.lines().filter_map(|line| line.strip_prefix(CONTENTS)?.split_once(": "));
    let counts: Vec<(&str, usize)> = counts.filter_map(|(key, count)| Some((key, count.parse().ok()?))).collect();
    // The tenants' rules are the last, so they are dealt out from the end.
    let owners = counts.iter().rev().flat_map(|&(key, count)| std::iter::repeat_n(key, count));
    let mut owners: Vec<_> = owners.take(items(&config["inhibit_rules"]).len()).map(Some).collect();
    owners.resize(items(&config["inhibit_rules"]).len(), None);
    take_from(&mut config, "inhibit_rules", |rule| match owners.pop().flatten() {
        Some(key) => {
            push(tenants.entry(key.into()).or_insert_with(|| json!({})), "inhibit_rules", rule);
            true
        }
        // Upstream leaves no table. A rule that looks like a tenant's is dropped: at worst, more alerts are sent.
        None => counts.is_empty() && !tenants.is_empty() && is_confined(rule),
    });

    let mut all_borrowings = borrowings_in(file);
    let tenants = tenants.into_iter().filter_map(|(key, mut config)| {
        let borrowings = all_borrowings.remove(&*key).unwrap_or_default();
        for receiver in config.get_mut("receivers").and_then(Value::as_array_mut).into_iter().flatten() {
            if borrowings.contains_key(text(&receiver["name"])) {
                *receiver = json!({"name": receiver["name"]});
            }
        }
        let (namespace, name) = key.split_once('/')?;
        Some((ObjectId::new(Kind::AlertmanagerConfig, namespace, name), Tenant::new(key, config, borrowings)))
    });
    Some((BaseDocument { config, files, verbatim: None, is_named: false }, tenants.collect()))
}

/// The `namespace/name` in the name of a tenant's receiver or time interval.
fn key_in(name: &Value) -> Option<&str> {
    let (second_slash, _) = text(name).match_indices('/').nth(1)?;
    Some(&text(name)[..second_slash])
}

fn take_from(parent: &mut Value, key: &str, mut take: impl FnMut(&Value) -> bool) {
    let Some(Value::Array(list)) = parent.get_mut(key).filter(|list| !items(list).is_empty()) else { return };
    list.retain(|item| !take(item));
    if list.is_empty() {
        parent.as_object_mut().map(|fields| fields.shift_remove(key));
    }
}

fn push(parent: &mut Value, key: &str, item: &Value) {
    match &mut parent[key] {
        Value::Array(list) => list.push(item.clone()),
        other => *other = json!([item]),
    }
}

fn is_confined(rule: &Value) -> bool {
    let tests_namespace = |matcher: &Value| text(matcher).starts_with("namespace=\"");
    ["source_matchers", "target_matchers"].iter().all(|key| items(&rule[key]).iter().any(tests_namespace))
}

/// What a published tenant does that a new one may be refused.
pub fn precedents(published: &Tenant) -> Vec<String> {
    files::references(&published.config).into_iter().map(|reference| reference.precedent).collect()
}

/// The tenant, confined as the Alertmanager now asks, if it still loads beside the present base.
pub fn tenant(published: &Tenant, id: &ObjectId, settings: &RouteSettings, scope: &mut Scope) -> Result<Tenant> {
    let mut config = published.config.clone();
    if settings.confines(&id.namespace) {
        if let Some(route) = config.get_mut("route") {
            confine(route, "", id, scope);
        }
        for rule in config.get_mut("inhibit_rules").and_then(Value::as_array_mut).into_iter().flatten() {
            ["source_", "target_"].into_iter().for_each(|side| confine(rule, side, id, scope));
        }
    }
    // A route that has lost a receiver also goes on, so that the base's routes get what they would without it.
    let borrowings = settings.offer.narrow(&published.borrowings);
    if published.ends() && (borrowings != published.borrowings || settings.obstacle_to_ending(&id.namespace).is_some())
    {
        config["route"]["continue"] = true.into();
    }
    for (section, taken) in
        [("receivers", &settings.taken_receivers), ("mute_time_intervals", &settings.taken_intervals)]
    {
        if items(&config[section]).iter().any(|item| taken.contains(text(&item["name"]))) {
            return Err(scope.error(Code::DuplicateName, section, "has a name that the base configuration now uses"));
        }
    }
    super::check(&mut config, Origin::Kept, settings, scope)?;
    settings.variables.keep_secrets([&config], scope)?;
    // While no mode is set, the files that it names are their own precedent.
    if settings.file_mode.is_some() {
        files::check_tenant(&config, settings, scope)?;
    }
    Ok(Tenant::new(published.key.clone(), config, borrowings))
}

fn confine(block: &mut Value, prefix: &str, id: &ObjectId, scope: &Scope) {
    let own = own_namespace(id);
    let (list, map) = (format!("{prefix}matchers"), format!("{prefix}match"));
    let is_there =
        |block: &Value| items(&block[&list]).contains(&own.to_string().into()) || block[&map][&own.name] == own.value;
    if !block.is_object() || is_there(block) {
        return;
    }
    if scope.version >= MATCHER_LISTS {
        push(block, &list, &own.to_string().into());
    } else {
        block[&map][&own.name] = own.value.clone().into();
    }
}
