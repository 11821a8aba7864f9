//! Spells the values that a stored key is a hash of. Released versions have stored such keys, so a
//! spelling must never change.

use std::fmt::Display;

pub fn text(text: impl Display) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

pub fn optional(value: Option<impl Display>) -> String {
    value.map_or("None".into(), |value| format!("Some({})", text(value)))
}

pub fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", values.into_iter().map(text).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_spelt_as_version_1_spelt_them() {
        let spelt = [optional(None::<&str>), optional(Some("é \"a\"")), list(["C:\\it's", ""])];
        assert_eq!(spelt, ["None", r#"Some("é \"a\"")"#, r#"["C:\\it's", ""]"#]);
    }
}
