//! How the command line names an object, and the labels of an alert.

use narthex_api::{GROUP, Kind, OWN_GROUP};

/// The kind and the name, from `KIND/NAME` or from `KIND NAME`.
pub fn kind_and_name<'a>(object: &'a str, name: Option<&'a str>) -> Option<(&'a str, &'a str)> {
    match (object.split_once('/'), name) {
        (Some(parts), None) => Some(parts),
        (None, Some(name)) => Some((object, name)),
        _ => None,
    }
}

/// One of our kinds, which may be followed by a version and the group.
pub fn kind(word: &str) -> Option<Kind> {
    Kind::parse(
        word.strip_suffix(GROUP)
            .or(word.strip_suffix(OWN_GROUP))
            .and_then(|word| word.split('.').next())
            .unwrap_or(word),
    )
}

pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as severity=page")?;
    Ok((name.into(), value.into()))
}
