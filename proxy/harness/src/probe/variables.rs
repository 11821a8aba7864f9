//! `${env:NAME}` in a call's arguments, for what cannot stand in a committed plan.

use anyhow::Context;
use serde_json::Value;

const OPENING: &str = "${env:";

/// Fills in every text within `value`. Other `${…}` may be meant for the tool, and stay.
pub(super) fn fill_in(
    value: &mut Value,
    variable: &mut impl FnMut(&str) -> Option<String>,
) -> anyhow::Result<()> {
    match value {
        Value::String(text) => *text = filled(text, variable)?,
        Value::Array(items) => items.iter_mut().try_for_each(|it| fill_in(it, variable))?,
        Value::Object(members) => members.values_mut().try_for_each(|it| fill_in(it, variable))?,
        _ => {}
    }
    Ok(())
}

fn filled(
    mut text: &str,
    variable: &mut impl FnMut(&str) -> Option<String>,
) -> anyhow::Result<String> {
    let mut whole = String::new();
    while let Some((before, rest)) = text.split_once(OPENING)
        && let Some((name, after)) = rest.split_once('}')
    {
        let value = variable(name).with_context(|| format!("the variable {name} is not set"))?;
        whole.extend([before, &value]);
        text = after;
    }
    Ok(whole + text)
}
