//! Fills in the variables of an entry in a client's settings, as the client would.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use mcpblame_launch::clients::Entry;

use crate::Program;

/// A variable's value that is shorter is taken for a setting.
const MIN_MASKED_BYTES: usize = 8;

pub struct Filler<'a> {
    workspace: &'a Path,
    /// The values that it has filled in so far, but for paths.
    pub secrets: Vec<String>,
}

impl<'a> Filler<'a> {
    pub fn new(workspace: &'a Path) -> Self {
        Self { workspace, secrets: Vec::new() }
    }

    fn text(&mut self, text: &str) -> anyhow::Result<String> {
        let is_secret = |it: &String| it.len() >= MIN_MASKED_BYTES && !Path::new(it).exists();
        expand(text, self.workspace, |name| {
            let value = std::env::var(name).ok();
            self.secrets.extend(value.clone().filter(is_secret));
            value
        })
    }

    pub(crate) fn words(&mut self, words: &[&str]) -> anyhow::Result<Vec<String>> {
        words.iter().map(|word| self.text(word)).collect()
    }

    pub(crate) fn table(
        &mut self,
        entry: &Entry,
        key: &str,
    ) -> anyhow::Result<Vec<(String, String)>> {
        entry.texts_in(key).map(|(name, value)| Ok((name.into(), self.text(value)?))).collect()
    }

    /// These words, with the entry's variables and its folder.
    pub fn program(&mut self, entry: &Entry, words: &[&str]) -> anyhow::Result<Program> {
        ensure!(!words.is_empty(), "`{}` has neither a command nor a URL", entry.key);
        Ok(Program {
            command: self.words(words)?.into_iter().map(OsString::from).collect(),
            variables: [self.table(entry, "env")?, self.table(entry, "environment")?].concat(),
            folder: entry.text("cwd").map(|it| self.text(it)).transpose()?.map(PathBuf::from),
        })
    }
}

/// `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${workspaceFolder}`, as clients write them.
fn expand(
    mut text: &str,
    workspace: &Path,
    mut variable: impl FnMut(&str) -> Option<String>,
) -> anyhow::Result<String> {
    let mut expanded = String::new();
    while let Some((before, (inner, after))) =
        text.split_once("${").and_then(|it| Some((it.0, it.1.split_once('}')?)))
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => Some(workspace.display().to_string()),
            "userHome" => std::env::home_dir().map(|it| it.display().to_string()),
            // Such as `${PWD##*/}` in `sh -c`, which a client passes on for the shell to read.
            name if name.contains(['#', '%', '/', '@', '*', '[']) => Some(format!("${{{inner}}}")),
            name if name.contains(':') => {
                bail!("only its client can fill in ${{{name}}}: use a variable")
            }
            name => variable(name).filter(|it| !it.is_empty() || default.is_none()),
        };
        let value = value.or(default.map(String::from));
        expanded += &(before.to_owned()
            + &value.with_context(|| format!("it uses ${{{name}}}, which is not set"))?);
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_as_clients_do() {
        let filled =
            |text| expand(text, Path::new("/w"), |name| (name == "A").then(|| "${B}".into()));
        assert_eq!(
            filled("${A} ${env:A} ${B:-b} ${workspaceFolder}/x ${").unwrap(),
            "${B} ${B} b /w/x ${"
        );
        assert_eq!(filled("${A##*/} ${A%.js} ${@}").unwrap(), "${A##*/} ${A%.js} ${@}");
        assert_eq!(filled("${B}").unwrap_err().to_string(), "it uses ${B}, which is not set");
        assert!(filled("${input:key}").unwrap_err().to_string().contains("only its client"));
    }
}
