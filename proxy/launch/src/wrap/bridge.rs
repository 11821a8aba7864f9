//! Turns a hosted server's entry into one that launches `mcp-remote`, which also signs in with OAuth.
//!
//! Each member is replaced where it stands. Headers become variables, so that no process list shows them.

use mcpblame_transport::http::Upstream;

use super::draft::{Draft, Edited, ODD};
use super::routes::{CREDENTIAL_KEYS, HEADER_KEYS, SIGN_IN_KEYS};
use crate::clients::edit::quoted;
use crate::clients::entry::URL_KEYS;

/// The release that the interop suite runs.
const MCP_REMOTE: &str = "mcp-remote@0.15.1";

/// Also gives, for each member that it made, the key and then the text that stood there.
pub(super) fn bridged(old: &Draft) -> Result<(Draft, Vec<String>), String> {
    let (entry, source) = (old.entry(), old.source());
    let url = entry.url().unwrap_or_default();
    let mut own_keys = SIGN_IN_KEYS
        .iter()
        .chain(&CREDENTIAL_KEYS)
        .chain(&HEADER_KEYS[1..])
        .chain(&["env", "args", "command"]);
    if let Some(key) = own_keys.find(|it| entry.has(it)) {
        return Err(format!("its `{key}` cannot be handed on to mcp-remote"));
    }
    let is_opencode = entry.text("type") == Some("remote");
    let mut words = vec!["-y".to_owned(), MCP_REMOTE.into(), url.into()];
    // Without these it speaks only the older revisions, and ignores `HTTPS_PROXY`.
    words.extend(["--protocol".into(), "auto".into()]);
    let is_local = url.parse::<Upstream>().is_ok_and(|it| it.is_loopback());
    words.extend((!is_local).then(|| "--enable-proxy".into()));
    words.extend(url.starts_with("http://").then(|| "--allow-http".into()));
    let mut variables = Vec::new();
    for (number, (name, value)) in (1..).zip(source.spelt_table(entry, "headers")) {
        words.extend(["--header".into(), format!("{name}:${{HEADER_{number}_SECRET}}")]);
        variables.push(source.member(&format!("HEADER_{number}_SECRET"), value));
    }
    let list = words.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ");

    let url_key = URL_KEYS.into_iter().find(|it| entry.has(it)).ok_or(ODD)?;
    let (command, kind, environment) = match is_opencode {
        true => (format!("[\"npx\", {list}]"), "local", "environment"),
        false => (quoted("npx"), "stdio", "env"),
    };
    let members = [
        (url_key, "command", command),
        ("type", "type", quoted(kind)),
        ("headers", environment, format!("{{{}}}", variables.join(", "))),
    ];
    let (mut splices, mut replaced) = (Vec::new(), Vec::new());
    for (old_key, key, value) in members {
        let Some(spelt) = source.spelt_member(entry, old_key) else { continue };
        replaced.extend([key.to_owned(), spelt.to_owned()]);
        splices.extend(source.set_member(entry, old_key, source.member(key, &value)));
    }
    let mut new = old.spliced(Some(splices))?;
    if !is_opencode {
        new = new.spliced(
            new.source().give_arguments(new.entry(), &format!("[{list}]")).map(|it| vec![it]),
        )?;
    }
    Ok((new.if_undone_by(old, |it| restored(it, &replaced))?, replaced))
}

pub(super) fn restored(bridged: &Draft, replaced: &[String]) -> Edited {
    let bare = bridged
        .spliced(Some(Vec::from_iter(bridged.source().remove_arguments(bridged.entry()))))?;
    let splice =
        |pair: &[String]| bare.source().set_member(bare.entry(), &pair[0], pair[1].clone());
    bare.spliced(replaced.chunks_exact(2).map(splice).collect())
}
