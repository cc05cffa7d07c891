//! Basic authentication: the Secret that a protected server reads, and how its pods differ.
//!
//! Beside the users that the spec names, there is one of narthex's own, whose password is made once and never rotates.
//! Everything that narthex connects signs in with that, so a rotation concerns one file of the server and no client.
//!
//! The Secret is apart from the usual web configuration, which pods from before and after the change go on reading.

mod pods;
mod users;

use std::fmt;

use narthex_api::{Kind, ObjectId};
use narthex_schema::diagnostic::{Code, Result};
use narthex_syntax::yaml;
use serde_json::json;

pub use self::pods::mounted_file;
pub(super) use self::pods::protect;
use super::tls::SettingsFile;
use super::{Workload, names};
use crate::config::{Lookup, Mapping, Scope, Setting, SourceData, SourceId, SourceKind};
use crate::options::Options;
use crate::protocol::{OWN_USER, hex, sha256_hex};

const FIELD: &str = "web.basicAuthSecret";
const USERNAME: &str = "username";
const PASSWORD: &str = "password";
const THANOS_CLIENT: &str = "thanos-client.yaml";
const WEB_FILE_PREFIX: &str = "web-config-";

/// That of narthex's own user. It can be sent, and not printed.
#[derive(Clone, PartialEq)]
pub struct Password(String);

impl Password {
    pub fn source(owner: &ObjectId) -> SourceId {
        SourceId::new(SourceKind::Secret, &owner.namespace, &names::auth_secret(owner))
    }

    /// From the content of its [`source`](Self::source).
    pub fn read(secret: &SourceData) -> Option<Self> {
        let text = str::from_utf8(secret.get(PASSWORD)?).ok()?;
        // It goes into URLs, headers and configurations as it is.
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())).then(|| Self(text.into()))
    }

    pub fn make(random: [u8; 24], secret: &mut SourceData) {
        secret.insert(PASSWORD.into(), hex(&random).into());
    }

    /// A workload's, once its Secret exists. The plan then depends on that Secret.
    pub fn of(owner: &ObjectId, scope: &mut Scope) -> Option<Self> {
        stored(owner, scope).and_then(Self::read)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<password>")
    }
}

fn stored<'a>(owner: &ObjectId, scope: &mut Scope<'a>) -> Option<&'a SourceData> {
    match scope.source(SourceKind::Secret, &names::auth_secret(owner)) {
        Lookup::Found(data) => Some(data),
        Lookup::Missing | Lookup::Unknown | Lookup::Unreadable(_) => None,
    }
}

/// The keys of the Secret with which clients sign in.
pub fn credentials(password: Option<Password>) -> SourceData {
    let password = password.map(|password| password.0.into_bytes()).unwrap_or_default();
    [(USERNAME.into(), OWN_USER.into()), (PASSWORD.into(), password)].into()
}

/// Whether a key of the Secret holds a web configuration.
pub fn is_web_file(key: &str) -> bool {
    key.starts_with(WEB_FILE_PREFIX)
}

/// The name of the web configuration with these settings. The server reads it at every request, and a pod can use only
/// the certificates that it was started with. So other TLS settings are another file.
fn web_file(web: &SettingsFile) -> String {
    let tls = json!(web.content.0.get("tls_server_config")).to_string();
    format!("{WEB_FILE_PREFIX}{}.yaml", &sha256_hex(tls.as_bytes())[..10])
}

impl Workload {
    /// The Secret with its users, if it is to ask for a password.
    pub fn users_secret(&self) -> Option<&str> {
        self.web()?.basic_auth_secret.as_deref()
    }

    /// The content of its [`names::auth_secret`]. Without a cluster there is no password, and the result admits nobody.
    pub fn auth_files(&self, options: &Options, scope: &mut Scope) -> Result<Option<SourceData>> {
        let Some(name) = self.users_secret() else { return Ok(None) };
        scope.require(FIELD, self.profile().web_config_since)?;
        let stored = stored(&self.resource.id, scope).cloned().unwrap_or_default();
        let password = Password::read(&stored);
        // Where there is no password there is no operator either, whose sidecar could be known.
        if password.is_some() && !options.reloader.is_ours {
            let error = scope.error(Code::Forbidden, FIELD, "needs narthex's sidecar, since only that can sign in");
            return Err(error.hint("set --prometheus-config-reloader to narthex's image"));
        }

        let read =
            |file: &[u8]| Some(Mapping(yaml::parse_config(str::from_utf8(file).ok()?).ok()?.as_object()?.clone()));
        let stored_files = stored.iter().filter(|(key, _)| is_web_file(key));
        let mut web_files: Vec<_> = stored_files.filter_map(|(key, file)| Some((key.clone(), read(file)?))).collect();
        let earlier = web_files.first().and_then(|(_, file)| file.0.get("basic_auth_users"));
        let users = users::hashed(name, password.as_ref(), &json!(earlier), scope);
        let web = SettingsFile::web(self, scope)?;
        web_files.push((web_file(&web), web.content));

        let encode = |file: Mapping| yaml::to_string(&file.into_value()).into_bytes();
        let with_users = |(key, file): (String, Mapping)| (key, encode(file.with("basic_auth_users", json!(users))));
        let mut files: SourceData = web_files.into_iter().map(with_users).collect();
        files.extend(credentials(password));
        if self.kind() == Kind::Prometheus {
            let sign_in = json!({"username": OWN_USER, "password_file": pods::secret_path(PASSWORD)});
            let client = Mapping::new().with("tls_config", json!({"insecure_skip_verify": true}));
            files.insert(THANOS_CLIENT.into(), encode(client.with("basic_auth", sign_in)));
        }
        Ok(Some(files))
    }
}
