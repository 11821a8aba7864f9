//! The parts of a change that every format shows.

use mcpblame_contract::diff::Change;

/// JSON has the whole of a longer one.
pub(super) const WITNESS_CHARACTERS: usize = 300;

pub(super) fn subject(change: &Change) -> String {
    format!("{} {}", change.kind.replace('_', " "), change.name).trim_end().to_owned()
}

pub(super) fn proof(change: &Change) -> Option<(&'static str, String)> {
    let (label, value) = match (&change.witness, &change.example) {
        (Some(witness), _) => ("witness", witness),
        (None, example) => ("may now return", example.as_ref()?),
    };
    let mut json = value.to_string();
    if let Some((end, _)) = json.char_indices().nth(WITNESS_CHARACTERS) {
        json.replace_range(end.., "… (whole in --format json)");
    }
    Some((label, json))
}
