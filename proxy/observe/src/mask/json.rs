//! Takes the secrets out of JSON whose other values are the point of keeping it.

use std::borrow::Cow;

use mcpblame_record::json::{Json, JsonType};
use mcpblame_record::text;

use super::names::{self, MIN_SECRET_BYTES, is_sensitive_name};
use super::{MARGIN_BYTES, SECRET, apply, patterns, secrets_only};

/// A captured message. All but its secrets stays as it was written, and JSON stays JSON.
pub fn payload(raw: &[u8], bytes: usize, secrets: &[&str]) -> String {
    let mut rest = &raw[..raw.len().min(bytes + MARGIN_BYTES)];
    let mut masked = Vec::with_capacity(rest.len());
    let mut under_sensitive_key = false;
    while let Some(start) = rest.iter().position(|byte| !b",:}] \t\r\n\x0c".contains(byte)) {
        masked.extend_from_slice(&rest[..start]);
        rest = &rest[start..];
        if !under_sensitive_key && matches!(rest[0], b'{' | b'[') {
            masked.push(rest[0]);
            rest = &rest[1..];
            continue;
        }
        let Some((token, after)) = Json::split(rest) else { break };
        let content = token.as_str();
        let replacement = match (&content, token.kind()) {
            (_, JsonType::Null | JsonType::Boolean) => None,
            _ if under_sensitive_key => Some(SECRET.to_owned()),
            (Some(content), _) => match secrets_only(content, secrets) {
                Cow::Owned(changed) => Some(changed),
                Cow::Borrowed(_) => None,
            },
            (None, _) => None,
        };
        match replacement {
            Some(text) => masked.extend(serde_json::Value::from(text).to_string().bytes()),
            None => masked.extend_from_slice(token.raw()),
        }
        under_sensitive_key = after.trim_ascii_start().starts_with(b":")
            && is_sensitive_name(&content.unwrap_or_else(|| String::from_utf8_lossy(token.raw())));
        rest = after;
    }
    masked.extend_from_slice(rest);
    text::cut(&String::from_utf8_lossy(&masked), bytes)
}

/// Replaces known secrets in the strings of a contract. Patterns alone prove nothing, since a schema
/// is full of names like `password`. But they tell where a secret that could be an ordinary word is meant.
pub fn contract(value: &mut serde_json::Value, secrets: &[&str]) {
    match value {
        serde_json::Value::String(text) => {
            let mut spans = Vec::new();
            for secret in secrets
                .iter()
                .filter(|secret| secret.len() >= MIN_SECRET_BYTES && text.contains(**secret))
            {
                let places = (!names::is_distinctive(secret)).then(|| patterns::secrets(text));
                let is_word = |at: usize| {
                    let joins = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
                    !text[..at].ends_with(joins) && !text[at + secret.len()..].starts_with(joins)
                };
                let is_meant = |at: &usize| {
                    places.as_ref().is_none_or(|all| all.iter().any(|it| it.range.contains(at)))
                        || (names::is_distinctive_word(secret) && is_word(*at))
                };
                let found = text.match_indices(secret).map(|it| it.0).filter(is_meant);
                spans.extend(found.map(|at| patterns::secret(at..at + secret.len())));
            }
            if !spans.is_empty() {
                *text = apply(text, 0..text.len(), spans);
            }
        }
        serde_json::Value::Array(items) => {
            items.iter_mut().for_each(|item| contract(item, secrets))
        }
        serde_json::Value::Object(members) => {
            members.values_mut().for_each(|member| contract(member, secrets))
        }
        _ => {}
    }
}

/// The strings that a request has under names such as `password`. Its reply may repeat them.
pub(crate) fn secrets_of_request(raw: &[u8]) -> Vec<String> {
    let mut is_secret = false;
    let secret = |(token, is_key): (Json<'_>, bool)| {
        let text = token.as_str();
        let follows_name = std::mem::replace(
            &mut is_secret,
            is_key && text.as_deref().is_some_and(is_sensitive_name),
        );
        text.filter(|_| follows_name && !is_key).map(Cow::into_owned)
    };
    Json::whole(raw).tokens().filter_map(secret).take(64).collect()
}
