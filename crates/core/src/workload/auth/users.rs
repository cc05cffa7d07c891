//! From the Secret with the users' passwords to the hashes that the server compares with.

use std::collections::BTreeMap;

use narthex_api::resource::string_map;
use narthex_schema::diagnostic::{Code, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{FIELD, PASSWORD, Password, USERNAME};
use crate::config::{Lookup, Scope, SourceData, SourceKind};
use crate::protocol::OWN_USER;

/// The cost that Prometheus's documentation uses.
const COST: u32 = 10;
/// The least, since a random password needs no slow hash.
const OWN_COST: u32 = 4;
/// Each new password takes a reconcile some tens of milliseconds.
const MOST_USERS: usize = 32;
/// bcrypt ignores the rest.
const LONGEST_PASSWORD: usize = 72;
/// Well formed, and of no password. A file without users would admit everybody.
const LOCKED: &str = "$2b$04$.....................................................";

type Passwords<'a> = BTreeMap<&'a str, &'a [u8]>;

/// Each user's hash. Where the Secret cannot be used, the error is reported and the `earlier` users stay.
pub fn hashed(secret: &str, own: Option<&Password>, earlier: &Value, scope: &mut Scope) -> BTreeMap<String, String> {
    let earlier = string_map(earlier);
    let passwords = read(secret, scope).unwrap_or_else(|error| {
        scope.report(error);
        // This makes the workload unreconciled, so that nobody takes a deleted Secret for a revocation.
        scope.warn(Code::KeptRevision, FIELD, "the users stay as they were");
        None
    });
    let Some(own) = own else { return [(OWN_USER.into(), LOCKED.into())].into() };
    let entry = |user: &str, password: &[u8], cost| {
        // The salt is as unpredictable as our own password, and tells whether the earlier hash is still right. So
        // nothing is computed, and nothing written, until a password changes.
        let digest = Sha256::digest([own.reveal().as_bytes(), user.as_bytes(), password].join(&b':'));
        let salt: [u8; 16] = std::array::from_fn(|index| digest[index]);
        let has_salt = |hash: &&String| hash.parse::<bcrypt::HashParts>().is_ok_and(|it| it.get_salt_raw() == salt);
        let compute = || bcrypt::hash_with_salt(password, cost, salt).map_or(LOCKED.into(), |hash| hash.to_string());
        (user.to_owned(), earlier.get(user).filter(has_salt).cloned().unwrap_or_else(compute))
    };
    let mut users: BTreeMap<_, _> = match passwords {
        Some(passwords) => passwords.into_iter().map(|(user, password)| entry(user, password, COST)).collect(),
        None => earlier.clone(),
    };
    users.extend([entry(OWN_USER, own.reveal().as_bytes(), OWN_COST)]);
    users
}

/// `None` where the Secret is not at hand.
fn read<'a>(name: &str, scope: &mut Scope<'a>) -> Result<Option<Passwords<'a>>> {
    let title = format!("Secret {}/{name}", scope.namespace);
    match scope.source(SourceKind::Secret, name) {
        Lookup::Found(data) => passwords(data)
            .map(Some)
            .map_err(|(why, hint)| scope.error(Code::InvalidReference, FIELD, format!("{title} {why}")).hint(hint)),
        Lookup::Unknown => Ok(None),
        Lookup::Unreadable(why) => Err(scope.unreadable(FIELD, SourceKind::Secret, name, why)),
        Lookup::Missing => {
            let error = scope.error(Code::MissingReference, FIELD, format!("{title} does not exist"));
            Err(error.hint("create it, or correct the name"))
        }
    }
}

/// The error completes a sentence about the Secret, and has a hint.
fn passwords(data: &SourceData) -> Result<Passwords<'_>, (String, &'static str)> {
    const FORMAT: &str = "give it the keys username and password, or one key for each user";
    let value = |key: &str| data.get(key).map(|value| without_line_end(value));
    let all: Passwords = match (value(USERNAME), value(PASSWORD)) {
        (None, None) => data.iter().map(|(user, password)| (&**user, without_line_end(password))).collect(),
        (Some(user), Some(password)) => {
            let user = str::from_utf8(user).ok().filter(|user| !user.is_empty() && !user.contains(':'));
            [(user.ok_or(("has an unusable username".to_owned(), "use text without a colon"))?, password)].into()
        }
        _ => return Err(("has only one of the keys username and password".into(), FORMAT)),
    };
    if all.is_empty() {
        return Err(("has no user".into(), FORMAT));
    }
    if all.len() > MOST_USERS {
        return Err((format!("has more than {MOST_USERS} users"), "put a proxy with single sign-on in front"));
    }
    if all.contains_key(OWN_USER) {
        return Err((format!("has a user {OWN_USER}, which is the operator's own"), "choose another name"));
    }
    let is_hash = |password: &[u8]| str::from_utf8(password).is_ok_and(|it| it.parse::<bcrypt::HashParts>().is_ok());
    if all.values().any(|password| is_hash(password)) {
        return Err(("has a bcrypt hash for a password".into(), "write the password itself; narthex hashes it"));
    }
    if all.values().any(|password| !(1..=LONGEST_PASSWORD).contains(&password.len())) {
        return Err((format!("has a password that is empty or over {LONGEST_PASSWORD} bytes"), "choose another"));
    }
    Ok(all)
}

/// `echo` and editors add one.
fn without_line_end(value: &[u8]) -> &[u8] {
    value.strip_suffix(b"\r\n").or(value.strip_suffix(b"\n")).unwrap_or(value)
}
