//! Lines of the user's files that name a tool which has gone, in words.

use mcpblame_analyze::listed;
use mcpblame_launch::references::Effect;
use mcpblame_record::Timestamp;

use super::home_as_tilde;
use crate::lapses::Lapse;

fn noun(lapse: &Lapse) -> &'static str {
    match lapse.reference.effect {
        Effect::Deny => "deny rule",
        Effect::Ask => "rule to ask first",
        Effect::Hook => "hook",
        Effect::Allow => "list of allowed tools",
        Effect::Mention => "text",
    }
}

fn place(lapse: &Lapse) -> String {
    format!("{}, line {}", home_as_tilde(&lapse.reference.file), lapse.reference.line)
}

pub(super) fn for_a_person(lapse: &Lapse, now: Timestamp) -> String {
    let (Lapse { server, tool, renamed_to, added, .. }, noun, place) =
        (lapse, noun(lapse), place(lapse));
    let since = lapse.since.map(|time| time.as_seen_from(now));
    let what = match (&since, renamed_to) {
        (None, like) => format!(
            "which {server} does not offer. It offers `{}`",
            like.as_deref().unwrap_or_default()
        ),
        (Some(since), Some(new)) => {
            format!("which {server} has not offered since {since}. It seems to be `{new}` now")
        }
        (Some(since), None) if lapse.is_unguarded => {
            let added = listed(added.iter().map(|it| format!("`{it}`")), "or");
            format!(
                "which {server} has not offered since {since}. Its job may have gone to {added}"
            )
        }
        (Some(since), None) => format!("which {server} has not offered since {since}"),
    };
    match lapse.is_unguarded {
        true => {
            format!("A {noun} has lapsed. {place} names `{tool}`, {what}. Nothing holds that back.")
        }
        false => format!("{place}: the {noun} names `{tool}`, {what}."),
    }
}

/// Of a release that the user has not taken yet.
pub(super) fn for_a_candidate(lapse: &Lapse) -> String {
    let new = lapse.renamed_to.as_ref().map(|it| format!(", and seems to be `{it}`"));
    let unguarded = if lapse.is_unguarded { ". Nothing would hold back the new tool" } else { "" };
    let (noun, place, tool) = (noun(lapse), place(lapse), &lapse.tool);
    format!(
        "The {noun} in {place} names `{tool}`, which is gone{}{unguarded}",
        new.unwrap_or_default()
    )
}

/// A tool's name is the server's text, also where the user has copied it.
pub(super) fn for_a_model(lapse: &Lapse) -> String {
    let what = if lapse.renamed_to.is_some() { "renamed" } else { "replaced" };
    format!(
        "mcpblame: the {} in {} has lapsed: the MCP server {} has {what} that tool, and nothing holds back the new one.",
        noun(lapse),
        place(lapse),
        lapse.server
    )
}

/// Each under the other.
pub(crate) fn text(all: &[Lapse], now: Timestamp) -> String {
    all.iter()
        .map(|lapse| mcpblame_record::display::printable(&for_a_person(lapse, now)) + "\n")
        .collect()
}
