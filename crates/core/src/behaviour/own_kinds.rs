//! The Silences and AlertOverrides that a workload accepts. No rule or route shows the first, and the second may be
//! about rules that are not at hand.

use narthex_api::{Kind, ObjectId};
use serde_json::Value;

use super::change::{Change, Effect};
use super::objects::Objects;
use super::parts::{Part, Parts};
use super::state::Transition;
use super::view::BOTH;
use crate::plan::Owner;
use crate::silences::Goal;

pub fn compare(transition: &Transition, objects: &Objects) -> Vec<Change> {
    let name = |id: &ObjectId| format!("{}/{}", id.namespace, id.name);
    let [old, new] = BOTH.map(|when| {
        let mut parts = Parts::default();
        let goal = objects.inputs(when, &transition.id).and_then(|inputs| Goal::new(&inputs.ok()?, false));
        for (id, silence) in goal.iter().flat_map(Goal::silences) {
            let mut fields = silence.to_json("");
            fields["matchers"] = silence.matchers.iter().map(ToString::to_string).collect();
            parts.add(Part::Silence, &name(id), fields);
        }
        let accepted = transition.state(when).plan.fragments.iter().filter(|it| it.is_accepted());
        for object in accepted.map(|it| &it.resource).filter(|it| it.id.kind == Kind::AlertOverride) {
            parts.add(Part::Override, &name(&object.id), object.decode::<Value>().unwrap_or_default());
        }
        parts
    });
    let change = |difference: super::parts::Difference| {
        let kind = if difference.part == Part::Silence { Kind::Silence } else { Kind::AlertOverride };
        let (namespace, name) = difference.name.split_once('/')?;
        let owner = Owner::Object(ObjectId::new(kind, namespace, name));
        // One that is rejected has a change of its own, and stays as it last was.
        let is_rejected = transition.after.plan.fragment(&owner).is_some_and(|it| !it.is_accepted());
        (!is_rejected).then(|| transition.change(&owner, Effect::Configured(difference)))
    };
    old.differences(&new, &[]).into_iter().filter_map(change).collect()
}
