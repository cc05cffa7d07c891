//! How the operator knows its own silences: by their `createdBy`.
//!
//! Alertmanager's interface and `amtool` copy every field of a silence but its id. So the signature names the id, and
//! a copy, whose id is another, is nobody's but its maker's. The id is known only once the silence exists, so a new
//! one is signed twice.

use narthex_api::{Kind, ObjectId};

/// In place of the id.
const NEW: &str = "new";

#[derive(Debug, PartialEq)]
pub struct Signature {
    pub object: ObjectId,
    pub alertmanager: ObjectId,
    /// The start of the Alertmanager's uid.
    pub uid: String,
    pub names_id: bool,
}

pub fn short(uuid: &str) -> String {
    uuid.chars().take(8).collect()
}

impl Signature {
    /// As in `narthex: Silence shop/move via monitoring/main (1f0c9a2e:77b0d3c1)`.
    pub fn text(object: &ObjectId, alertmanager: &ObjectId, uid: &str, id: Option<&str>) -> String {
        let (ObjectId { namespace, name, .. }, id) = (alertmanager, id.map_or(NEW.into(), short));
        format!("narthex: {object} via {namespace}/{name} ({}:{id})", short(uid))
    }

    /// `None` for a silence that a person has made.
    pub fn read(created_by: &str, id: &str) -> Option<Self> {
        let (object, rest) = created_by.strip_prefix("narthex: Silence ")?.split_once(" via ")?;
        let (alertmanager, rest) = rest.strip_suffix(')')?.split_once(" (")?;
        let (uid, named) = rest.split_once(':')?;
        let id_of =
            |kind, text: &str| text.split_once('/').map(|(namespace, name)| ObjectId::new(kind, namespace, name));
        let (object, alertmanager) = (id_of(Kind::Silence, object)?, id_of(Kind::Alertmanager, alertmanager)?);
        (named == NEW || named == short(id)).then(|| Self {
            object,
            alertmanager,
            uid: uid.into(),
            names_id: named != NEW,
        })
    }
}
