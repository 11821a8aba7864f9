//! The server that a drill is run against: from the flags, or from a client's settings file.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use hyper::header::{HeaderName, HeaderValue};
use mcpblame_launch::clients::{Entry, SettingsFile, shown_alone};
use mcpblame_launch::naming;
use mcpblame_observe::mask::{secrets_of_command, secrets_only};

use crate::Filler;
use crate::client::{self, Options};
use crate::server::Server;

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
        let mut filler = Filler::new(workspace);
        let words = filler.words(&written)?;
        let target = match entry.url() {
            Some(_) => {
                let own = filler.table(entry, "headers")?;
                let own = own.into_iter().map(|(name, value)| format!("{name}: {value}"));
                client::Target::from_url(&words[0], &Vec::from_iter(own), headers)?
            }
            None => client::Target::Command(filler.program(entry, &written)?),
        };
        // Of a URL only the origin is shown, and that must be seen.
        let shown = entry.shown(&if entry.url().is_some() { vec![&*words[0]] } else { written });
        let mut server = Server::new(target, options);
        server.secrets.extend(filler.secrets);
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
