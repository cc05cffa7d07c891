//! Hides the secrets in a configuration that is shown to a person.

use serde_json::Value;

const MASK: &str = "<secret>";

/// A key that ends in one of these holds a credential, in every section of both programs.
const SECRET_ENDINGS: [&str; 12] = [
    "password",
    "passphrase",
    "secret",
    "secrets",
    "token",
    "token_id",
    "credentials",
    "_key",
    "api_url",
    "webhook_url",
    "username",
    "client_id",
];
/// Shorter values are too likely to stand in a configuration by chance.
const SHORTEST_SOUGHT: usize = 6;

/// Masks what stands under the keys that hold credentials, and passwords in URLs. `known` are values of Secrets, which
/// are masked wherever they stand.
pub fn mask(config: &mut Value, known: &[&str]) {
    let known = known.iter().map(|value| value.trim()).filter(|value| value.len() >= SHORTEST_SOUGHT).collect();
    walk(config, "", "", &known);
}

fn walk(value: &mut Value, section: &str, key: &str, known: &std::collections::HashSet<&str>) {
    match value {
        // Each of these headers is a mapping, whose values are still the header's. Its `files` are only paths.
        Value::Object(entries) if section == "http_headers" => {
            let values = entries.iter_mut().filter(|(name, _)| name.as_str() != "files");
            values.for_each(|(_, child)| walk(child, section, key, known));
        }
        Value::Object(entries) => entries.iter_mut().for_each(|(name, child)| walk(child, key, name, known)),
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, section, key, known)),
        Value::Null | Value::Bool(_) => {}
        _ if holds_credential(section, key) => *value = MASK.into(),
        Value::String(text) if known.contains(text.trim()) => *value = MASK.into(),
        Value::String(text) => mask_user_info(text),
        Value::Number(_) => {}
    }
}

fn holds_credential(section: &str, key: &str) -> bool {
    let is_header = section.ends_with("headers") || section.ends_with("_header");
    let is_hook = key == "url" && ["webhook_configs", "incidentio_configs", "webhook_outputs"].contains(&section);
    is_header || is_hook || key == "key" || SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending))
}

fn mask_user_info(text: &mut String) {
    let Some(start) = text.find("://").map(|scheme_end| scheme_end + 3) else { return };
    let authority = text[start..].split(['/', '?', '#', ' ']).next().unwrap_or_default();
    if let Some(length) = authority.rfind('@') {
        text.replace_range(start..start + length, MASK);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn hides_credentials_by_key_by_value_and_in_urls() {
        let mut config = json!({
            "basic_auth": {"password": 1234, "password_file": "/etc/p"},
            "proxy_connect_header": {"Authorization": ["Bearer x"]},
            "remote_write": [{"url": "https://me:pw@example.com/a@b"}],
            "webhook_configs": [{"url": "https://example.com/hook"}],
            "tenant": "from-a-secret",
        });
        mask(&mut config, &["from-a-secret\n"]);
        let expected = json!({
            "basic_auth": {"password": MASK, "password_file": "/etc/p"},
            "proxy_connect_header": {"Authorization": [MASK]},
            "remote_write": [{"url": "https://<secret>@example.com/a@b"}],
            "webhook_configs": [{"url": MASK}],
            "tenant": MASK,
        });
        assert_eq!(config, expected);
    }

    #[test]
    fn hides_a_clients_headers_a_passphrase_and_the_hook_for_events() {
        let with = |secret: &str| {
            json!({
                "http_headers": {"X-Api-Key": {"values": [secret], "secrets": [secret], "files": ["/etc/h"]}},
                "oci_sd_configs": [{"key_passphrase": secret, "key_passphrase_file": "/etc/p"}],
                "event_recorder": {"webhook_outputs": [{"url": secret, "workers": 2}]},
            })
        };
        let mut config = with("hunter2");
        mask(&mut config, &[]);
        assert_eq!(config, with(MASK));
    }
}
