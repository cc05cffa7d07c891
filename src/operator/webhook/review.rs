//! AdmissionReview v1 on the wire. `kube`'s types for it take an object apart twice, and need a whole `DynamicObject`.

use base64::prelude::{BASE64_STANDARD, Engine};
use narthex_api::{Kind, ObjectId};
use narthex_core::advice::fold;
use narthex_schema::diagnostic::{Code, Diagnostic};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Refusal};

const API_VERSION: &str = "admission.k8s.io/v1";
/// The API server cuts warnings off once they add up to 4 KiB, and nobody reads more.
const MAX_MESSAGES: usize = 12;
const MAX_MESSAGE_CHARS: usize = 600;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    api_version: String,
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    pub operation: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    sub_resource: String,
    #[serde(default)]
    pub user_info: User,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub object: Value,
    #[serde(default)]
    pub old_object: Value,
}

#[derive(Default, Deserialize)]
pub struct User {
    #[serde(default)]
    pub username: String,
}

pub fn parse(body: &[u8]) -> Result<Request, Refusal> {
    let Review { api_version, request } = serde_json::from_slice(body)?;
    if api_version != API_VERSION {
        return Err(Refusal::malformed(format_args!("its apiVersion must be {API_VERSION}")));
    }
    if request.is_write() && !request.object.is_object() {
        return Err(Refusal::malformed("it has no object"));
    }
    Ok(request)
}

impl Request {
    fn is_write(&self) -> bool {
        ["CREATE", "UPDATE"].contains(&&*self.operation) && self.sub_resource.is_empty()
    }

    /// The object that is being written, unless the request is one that a webhook of ours should not have been sent.
    pub fn subject(&self) -> Option<ObjectId> {
        let kind = Kind::of(&self.object).filter(|_| self.is_write())?;
        let text = |key: &str| self.object["metadata"][key].as_str().filter(|text| !text.is_empty());
        let name = text("name").or_else(|| text("generateName")).unwrap_or_default();
        Some(ObjectId::new(kind, text("namespace").unwrap_or(&self.namespace), name))
    }

    pub fn keeps_spec(&self) -> bool {
        self.old_object.is_object() && self.old_object["spec"] == self.object["spec"]
    }

    pub fn allow(&self) -> Answer {
        self.answer("allowed", json!({"allowed": true}))
    }

    pub fn patch(&self, patch: &json_patch::Patch) -> Answer {
        let encoded = BASE64_STANDARD.encode(patch.to_string());
        self.answer("mutated", json!({"allowed": true, "patchType": "JSONPatch", "patch": encoded}))
    }

    /// Denies where there is an error among the diagnostics.
    pub fn verdict(&self, id: &ObjectId, diagnostics: &[Diagnostic]) -> Answer {
        let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.iter().partition(|found| found.is_error());
        match (errors.is_empty(), warnings.is_empty()) {
            (true, true) => self.allow(),
            (true, false) => self.answer("warned", json!({"allowed": true, "warnings": lines(&warnings)})),
            _ => self.answer(
                "denied",
                json!({"allowed": false, "status": status(id, &errors), "warnings": lines(&warnings)}),
            ),
        }
    }

    fn answer(&self, decision: &'static str, mut response: Value) -> Answer {
        response["uid"] = self.uid.as_str().into();
        let body = format!(r#"{{"apiVersion":"{API_VERSION}","kind":"AdmissionReview","response":{response}}}"#);
        Answer { body, decision }
    }
}

/// kubectl prints the causes of an invalid object as a list, and the message of any other failure.
fn status(id: &ObjectId, errors: &[&Diagnostic]) -> Value {
    let message = lines(errors).join("\n");
    if errors.iter().all(|error| error.code == Code::PolicyViolation) {
        return json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": message});
    }
    let cause = |error: &&Diagnostic| {
        let message = one_line(&Diagnostic { path: String::new(), ..(*error).clone() });
        json!({"reason": error.code, "field": error.path, "message": message})
    };
    let causes: Vec<_> = errors.iter().take(MAX_MESSAGES).map(cause).collect();
    let details = json!({"group": id.kind.group(), "kind": id.kind, "name": id.name, "causes": causes});
    json!({"status": "Failure", "code": 422, "reason": "Invalid", "message": message, "details": details})
}

pub fn lines(diagnostics: &[&Diagnostic]) -> Vec<String> {
    let diagnostics = fold::folded(diagnostics.iter().copied());
    // The code is what its reader needs to silence it.
    let code = |found: &Diagnostic| if found.is_advice() { format!(" [{}]", found.code) } else { String::new() };
    let mut lines: Vec<_> = diagnostics.iter().take(MAX_MESSAGES).map(|found| one_line(found) + &code(found)).collect();
    if diagnostics.len() > MAX_MESSAGES {
        lines.push(format!("and {} more, which narthex lint shows", diagnostics.len() - MAX_MESSAGES));
    }
    lines
}

/// The API server drops a warning that has a control character.
fn one_line(diagnostic: &Diagnostic) -> String {
    diagnostic.to_string().chars().take(MAX_MESSAGE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
