//! The server that a drill is run against: from the flags, or from a client's settings file.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use hyper::header::{HeaderName, HeaderValue};
use mcpblame_launch::clients::{Entry, SettingsFile, shown_alone};
use mcpblame_launch::naming;
use mcpblame_observe::mask::{secrets_of_command, secrets_only};

use crate::Program;
use crate::client::{self, Options};
use crate::server::Server;

/// A variable's value that is shorter is taken for a setting.
const MIN_MASKED_BYTES: usize = 8;

pub struct DrillTarget {
    pub server: Server,
    pub name: String,
    /// Its URL or command, without secrets.
    pub shown: String,
    pub folder: Option<PathBuf>,
    /// Names only.
    pub variables: Vec<String>,
    pub headers: Vec<String>,
    /// What the plan's hash covers. A credential may change under it, and a host may not.
    pub identity: String,
}

impl DrillTarget {
    /// `words` are its URL, or its command.
    pub fn from_flags(server: Server, name: Option<String>, words: &[String]) -> Self {
        let name = name.unwrap_or_else(|| match &server.target {
            client::Target::Url(url, _) => naming::from_upstream(url),
            _ => naming::from_command(
                words,
                &std::env::current_dir().unwrap_or_default(),
                &server.secrets,
            ),
        });
        Self::new(server, name, shown_alone(words), words)
    }

    /// `headers` beat those of the entry.
    pub fn from_settings(
        path: &Path,
        key: Option<&str>,
        headers: &[String],
        options: Options,
    ) -> anyhow::Result<Self> {
        let file = SettingsFile::named(path).map_err(|problem| {
            let line = problem.line.map(|line| format!("line {line}: ")).unwrap_or_default();
            anyhow!("{line}{}", problem.cause)
        })?;
        let entry = choose(&file.entries, key)?;
        let written = entry.url().map_or_else(|| entry.own_words(), |url| vec![url]);
        let workspace = file.place.project.as_deref().or(file.place.path.parent()).unwrap_or(path);
        let filled_in = RefCell::new(Vec::new());
        let variable = |name: &str| {
            std::env::var(name).ok().inspect(|it| filled_in.borrow_mut().push(it.clone()))
        };
        let expand = |text: &str| expand(text, workspace, variable);
        let words = written.iter().map(|it| expand(it)).collect::<anyhow::Result<Vec<_>>>()?;
        let table = |key| {
            entry
                .texts_in(key)
                .map(|(name, value)| Ok((name.to_owned(), expand(value)?)))
                .collect::<anyhow::Result<Vec<_>>>()
        };
        let target = match entry.url() {
            Some(_) => {
                let own =
                    table("headers")?.into_iter().map(|(name, value)| format!("{name}: {value}"));
                client::Target::from_url(&words[0], &Vec::from_iter(own), headers)?
            }
            None if words.is_empty() => bail!("`{}` has neither a command nor a URL", entry.key),
            None => client::Target::Command(Program {
                command: words.iter().map(OsString::from).collect(),
                variables: table("env")?,
                folder: entry.text("cwd").map(expand).transpose()?.map(PathBuf::from),
            }),
        };
        // Of a URL only the origin is shown, and that must be seen.
        let shown = entry.shown(&if entry.url().is_some() { vec![&*words[0]] } else { written });
        let mut server = Server::new(target, options);
        server
            .secrets
            .extend(filled_in.take().into_iter().filter(|it| it.len() >= MIN_MASKED_BYTES));
        Ok(Self::new(server, entry.key.clone(), shown, &words))
    }

    fn new(server: Server, name: String, shown: String, words: &[String]) -> Self {
        let (mut settings, folder): (Vec<_>, _) = match &server.target {
            client::Target::Url(_, headers) => {
                let pair = |(name, value): (&HeaderName, &HeaderValue)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
                };
                (headers.iter().map(pair).collect(), None)
            }
            client::Target::Command(program) => (program.variables.clone(), program.folder.clone()),
        };
        settings.sort();
        let secrets = secrets_of_command(words, settings.clone());
        let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
        let is_url = matches!(server.target, client::Target::Url(..));
        // A URL's query may name the database, so all of it counts.
        let words = words
            .iter()
            .map(|word| if is_url { word.into() } else { secrets_only(word, &secrets) });
        let values = settings.iter().map(|(name, value)| (name, secrets_only(value, &secrets)));
        let place = folder.as_ref().map(|it| it.to_string_lossy());
        let identity =
            serde_json::json!([Vec::from_iter(words), Vec::from_iter(values), place]).to_string();
        let names = settings.into_iter().map(|it| it.0).collect();
        let (variables, headers) = if is_url { (Vec::new(), names) } else { (names, Vec::new()) };
        Self { server, name, shown, folder, variables, headers, identity }
    }

    pub fn is_http(&self) -> bool {
        matches!(self.server.target, client::Target::Url(..))
    }
}

fn choose<'a>(entries: &'a [Entry], key: Option<&str>) -> anyhow::Result<&'a Entry> {
    let is_wanted = |entry: &&Entry| key.is_none_or(|key| key == entry.key);
    let keys: Vec<_> = entries.iter().map(|it| it.key.as_str()).collect();
    match entries.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ if keys.is_empty() => bail!("it has no server under `mcpServers`"),
        _ => bail!("--server must name one of its servers: {}", keys.join(", ")),
    }
}

/// `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${workspaceFolder}`, as clients write them.
fn expand(
    mut text: &str,
    workspace: &Path,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<String> {
    let mut expanded = String::new();
    while let Some((before, (inner, after))) =
        text.split_once("${").and_then(|it| Some((it.0, it.1.split_once('}')?)))
    {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => Some(workspace.display().to_string()),
            "userHome" => std::env::home_dir().map(|it| it.display().to_string()),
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
        assert_eq!(filled("${B}").unwrap_err().to_string(), "it uses ${B}, which is not set");
        assert!(filled("${input:key}").unwrap_err().to_string().contains("only its client"));
    }
}
