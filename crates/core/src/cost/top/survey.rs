//! The objects that the user asks about, the workloads that run them, and the rows that those give.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use narthex_api::resource::string_map;
use narthex_api::status::{Binding, ConfigurationStatus};
use narthex_api::{Collection, Kind, ObjectId, Resource};
use narthex_syntax::json::name;
use serde::Deserialize;
use serde_json::Value;

use super::{Row, View};
use crate::cost::{Cost, Shard, discovered};
use crate::explain::view::{Answer, Running};
use crate::explain::{ClusterView, VisibleObjects, counted, running};
use crate::plan::job_owner;
use crate::status::targets::Target;
use crate::status::{NO_READY_POD, hold_of, is_held_back, rules};

pub const RULES_PATH: &str = "/api/v1/rules?exclude_alerts=true";

pub struct Survey<'a> {
    pub cluster: &'a dyn ClusterView,
    visible: VisibleObjects<'a>,
    /// By workload.
    pub members: BTreeMap<ObjectId, Vec<Member>>,
    /// Whether the user sees every monitor, and so may see the jobs that belong to none.
    sees_all: bool,
    notes: BTreeSet<String>,
}

/// One object under one workload.
pub struct Member {
    resource: Arc<Resource>,
    binding: Option<Binding>,
}

impl Member {
    fn row(&self, workload: &ObjectId) -> Row {
        let held_back = self.binding.as_ref().is_some_and(|it| is_held_back(it) || hold_of(it).is_some());
        Row { held_back, ..Row::of(workload, &self.resource.id) }
    }

    fn row_by_status(&self, workload: &ObjectId) -> Row {
        let targets = self.binding.as_ref().and_then(|binding| binding.targets.as_ref());
        let count = |count: Option<i64>| u64::try_from(count?).ok();
        Row {
            series: count(targets.and_then(|it| it.series)),
            churn: count(targets.and_then(|it| it.churn)),
            kept_targets: count(targets.map(|it| it.total.into())),
            from_status: true,
            ..self.row(workload)
        }
    }
}

impl<'a> Survey<'a> {
    /// Fails only where none of the kinds can be listed.
    pub fn of_kinds(
        cluster: &'a dyn ClusterView,
        kinds: impl Iterator<Item = Kind>,
        namespace: Option<&str>,
    ) -> Answer<Self> {
        let (mut objects, mut gaps, mut has_listed) = (Vec::new(), Vec::new(), false);
        for kind in kinds {
            match cluster.list(Collection::of(kind), namespace) {
                Ok(listed) => {
                    has_listed = true;
                    objects.extend(listed.into_iter().map(|object| (kind, object)));
                }
                Err(why) => gaps.push(why),
            }
        }
        if let Some(why) = gaps.first().filter(|_| !has_listed) {
            return Err(format!("{why}; name a namespace of yours with -n"));
        }
        let mut survey = Self::new(cluster, &objects, namespace);
        survey.sees_all = namespace.is_none() && gaps.is_empty();
        survey.notes.extend(gaps.into_iter().map(|why| format!("some objects are missing: {why}")));
        for workload in survey.visible.index.workloads().filter(|_| survey.sees_all) {
            survey.members.entry(workload.clone()).or_default();
        }
        Ok(survey)
    }

    pub fn new(cluster: &'a dyn ClusterView, objects: &[(Kind, Value)], namespace: Option<&str>) -> Self {
        let mut visible = VisibleObjects::new(cluster);
        for kind in [Kind::Prometheus, Kind::PrometheusAgent, Kind::ThanosRuler] {
            // The statuses name those that cannot be listed.
            visible.add_all(kind, namespace.unwrap_or_default()).ok();
        }
        let namespaces = match namespace {
            Some(name) => cluster.get(Collection::NAMESPACES, "", name).map(Vec::from_iter),
            None => cluster.list(Collection::NAMESPACES, None),
        };
        for namespace in namespaces.unwrap_or_default() {
            visible.index.set_namespace(name(&namespace), Some(string_map(&namespace["metadata"]["labels"])));
        }
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for (kind, object) in objects {
            let resource = Arc::new(Resource::from_object(*kind, object));
            let status = ConfigurationStatus::deserialize(&object["status"]).unwrap_or_default();
            let mut workloads: BTreeMap<_, _> =
                visible.index.selecting(&resource).map(|id| (id.clone(), None)).collect();
            workloads.extend(status.bindings.into_iter().filter_map(|it| Some((it.workload()?, Some(it)))));
            for (workload, binding) in workloads {
                members.entry(workload).or_default().push(Member { resource: resource.clone(), binding });
            }
        }
        for id in members.keys() {
            // The user may be allowed to get what they cannot list.
            if visible.index.get(id).is_none()
                && let Ok(Some(object)) = cluster.get(Collection::of(id.kind), &id.namespace, &id.name)
            {
                visible.add(id.kind, &object);
            }
        }
        Self { cluster, visible, members, sees_all: false, notes: BTreeSet::new() }
    }

    /// With one pod of each shard, since replicas hold the same series.
    pub fn servers(&self, id: &ObjectId) -> Answer<Running> {
        let workload = self.visible.index.workload(id).ok_or("you may not read the workload")?;
        let all = running(self.cluster, workload.as_ref().map_err(|error| format!("it is invalid: {error}"))?)?;
        let pods: Vec<_> = all.one_of_each_shard().cloned().collect();
        match pods.len() {
            0 => Err(NO_READY_POD.into()),
            shards if shards < all.workload.shards() as usize => Err("a shard has no ready pod".into()),
            _ => Ok(Running { workload: all.workload, pods }),
        }
    }

    /// The rule groups of all shards.
    pub fn rule_groups(&self, servers: &Running) -> Answer<Vec<rules::Group>> {
        let (mut groups, workload) = (Vec::new(), &servers.workload);
        for pod in &servers.pods {
            let answer = self.cluster.fetch(workload, pod, &workload.web_path(RULES_PATH))?;
            groups.extend(rules::decode(answer.as_bytes()).ok_or(format!("pod {} lists no rules", pod.name))?);
        }
        Ok(groups)
    }

    pub fn rows(&self, view: View) -> (Vec<Row>, BTreeSet<String>) {
        let (mut rows, mut notes) = (Vec::new(), self.notes.clone());
        for (workload, members) in &self.members {
            let (monitors, rules): (Vec<_>, Vec<_>) = members.iter().partition(|it| it.resource.id.kind.is_scrape());
            let has_other_jobs = self.sees_all && view != View::Rules && workload.kind != Kind::ThanosRuler;
            if has_other_jobs || !monitors.is_empty() {
                match self.scrape_rows(workload, &monitors, view, &mut notes) {
                    Ok(scraped) => rows.extend(scraped),
                    Err(why) if view == View::Targets => {
                        notes.insert(format!("{workload}: its targets are not known, since {why}"));
                    }
                    Err(why) => {
                        notes.insert(format!(
                            "{workload}: the figures are the rounded ones of the statuses, since {why}"
                        ));
                        rows.extend(monitors.iter().map(|monitor| monitor.row_by_status(workload)));
                    }
                }
            }
            if !rules.is_empty() {
                rows.extend(self.rule_rows(workload, &rules).unwrap_or_else(|why| {
                    notes.insert(format!("{workload}: the time of its rules is not known, since {why}"));
                    rules.iter().map(|rule| rule.row(workload)).collect()
                }));
            }
        }
        (rows, notes)
    }

    fn rule_rows(&self, workload: &ObjectId, members: &[&Member]) -> Answer<Vec<Row>> {
        let groups = self.rule_groups(&self.servers(workload)?)?;
        let owners: Vec<_> = members.iter().map(|member| member.resource.clone()).collect();
        let all = rules::by_owner(&owners, &groups);
        Ok(all.iter().map(|(id, it)| Row { rule_seconds: Some(it.seconds()), ..Row::of(workload, id) }).collect())
    }

    fn scrape_rows(
        &self,
        workload: &ObjectId,
        monitors: &[&Member],
        view: View,
        notes: &mut BTreeSet<String>,
    ) -> Answer<Vec<Row>> {
        let servers = self.servers(workload)?;
        let shards = self.measured(&servers)?;
        let discovered = discovered(&servers.workload, &shards);
        let mut owned = BTreeMap::new();
        for monitor in monitors {
            let id = &monitor.resource.id;
            let discovered_targets = discovered.as_ref().map(|all| all.get(id).copied().unwrap_or_default());
            owned.insert(id.clone(), (Row { discovered_targets, ..monitor.row(workload) }, Vec::new()));
        }
        let mut others = BTreeMap::new();
        for target in shards.iter().flat_map(|shard| &shard.targets) {
            let job = &target.scrape_pool;
            if let Some((_, targets)) = job_owner(job).and_then(|owner| owned.get_mut(&owner)) {
                targets.push(target);
            } else if self.sees_all {
                let row = || Row { workload: workload.to_string(), name: job.clone(), ..Row::default() };
                others.entry(job).or_insert_with(|| (row(), Vec::new())).1.push(target);
            }
        }
        let groups: Vec<(Row, Vec<&Target>)> = owned.into_values().chain(others.into_values()).collect();
        let uncounted = groups.iter().flat_map(|(_, targets)| targets).filter(|it| it.cost().is_none()).count();
        if workload.kind == Kind::PrometheusAgent {
            notes.insert(format!("{workload}: an agent answers no query, so only its targets are known"));
        } else if uncounted > 0 {
            notes.insert(format!(
                "{workload}: the figures lack {}, which have yet to be scraped, or have the same labels as a target \
                 of another namespace",
                counted(uncounted, "target"),
            ));
        }
        let rows_of = |(row, targets): (Row, Vec<&Target>)| {
            if view == View::Targets {
                let row = Row { discovered_targets: None, ..row };
                let of_target =
                    |it: &&Target| Row { instance: it.labels.instance.clone(), ..row.clone() }.costing(it.cost());
                return targets.iter().map(of_target).collect();
            }
            let cost = Cost::total(targets.iter().filter_map(|target| target.cost()));
            let row = Row { kept_targets: Some(targets.len() as u64), ..row };
            vec![row.costing(cost.or(targets.is_empty().then(Cost::default)))]
        };
        Ok(groups.into_iter().flat_map(rows_of).collect())
    }

    /// In the order of the pods.
    pub fn measured(&self, servers: &Running) -> Answer<Vec<Shard>> {
        let shards = self.cluster.shards(servers)?;
        shards.iter().find_map(|shard| shard.failure.clone()).map_or(Ok(shards), Err)
    }
}
