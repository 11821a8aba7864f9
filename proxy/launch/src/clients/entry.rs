//! One server in a settings file.

use std::path::PathBuf;

use mcpblame_observe::mask::{secrets_of_command, secrets_only};
use mcpblame_record::registry::Registry;

use super::syntax::{Member, Node, Value};
use crate::command::{Launch, Source, Spec, Target, origin_of, program};

pub(crate) const CONTAINERS: [&str; 4] =
    ["mcpServers", "servers", "mcp_servers", "context_servers"];
pub(crate) const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

const PLAIN_VALUES: [&str; 7] = ["stdio", "mcp", "serve", "server", "true", "false", "."];

pub struct Entry {
    pub key: String,
    /// In Claude Code's own file, the project that it is for.
    pub project: Option<PathBuf>,
    /// With a `command` and `args`, however its client spells those.
    pub(super) node: Node,
    /// opencode has the command and its arguments in one list.
    pub(super) is_one_list: bool,
}

/// `None` if the document has no place for servers that we know. A plugin's may hold nothing else.
pub(super) fn all_in(document: &Node, is_plugin: bool) -> Option<Vec<Entry>> {
    let projects = document.get("projects").into_iter().flat_map(Node::members);
    let scopes = [Some(document), document.get("mcp")].into_iter().flatten().map(|it| (it, None));
    let scopes = scopes.chain(projects.map(|it| (&it.node, Some(PathBuf::from(&it.key)))));
    let mut found: Option<Vec<_>> = None;
    for (scope, project) in scopes {
        for container in CONTAINERS.iter().filter_map(|it| scope.get(it)).filter(|it| it.is_table())
        {
            let members = container.members().iter().filter(|it| it.node.is_table());
            found.get_or_insert_default().extend(
                members.map(|member| Entry::new(&member.key, &member.node, project.clone())),
            );
        }
    }
    let bare =
        document.get("mcp").or(Some(document).filter(|_| is_plugin)).filter(|it| it.is_table());
    if let Some(container) = bare {
        let members = container.members().iter().filter(|it| !CONTAINERS.contains(&&*it.key));
        let entries = members.map(|it| Entry::new(&it.key, &it.node, None));
        found
            .get_or_insert_default()
            .extend(entries.filter(|it| it.has("command") || it.url().is_some()));
    }
    // The manifest of an extension for Claude Desktop.
    let launch = document.get("server").and_then(|it| it.get("mcp_config"));
    if let Some((name, launch)) = document.get("name").and_then(Node::text).zip(launch) {
        found.get_or_insert_default().push(Entry::new(name, launch, None));
    }
    found
}

impl Entry {
    fn new(key: &str, node: &Node, project: Option<PathBuf>) -> Self {
        let (mut node, mut is_one_list) = (node.clone(), false);
        let named =
            |key: &str, node: Node| Member { key: key.into(), start: node.span.start, node };
        let transport = node.get("transport").filter(|it| it.is_table());
        match transport.or(node.get("command")).cloned() {
            Some(Node { value: Value::List(words), span }) if !words.is_empty() => {
                let rest = Node { value: Value::List(words[1..].to_vec()), span };
                let own = [named("command", words[0].clone()), named("args", rest)];
                node.value = Value::Table([node.members(), &own].concat());
                is_one_list = true;
            }
            // Newer settings of Cline, and older ones of Zed.
            Some(Node { value: Value::Table(mut members), span }) => {
                members
                    .iter_mut()
                    .filter(|it| it.key == "path")
                    .for_each(|it| it.key = "command".into());
                let is_beside = |it: &&Member| ["disabled", "enabled", "oauth"].contains(&&*it.key);
                members.splice(..0, node.members().iter().filter(is_beside).cloned());
                node = Node { value: Value::Table(members), span };
            }
            _ => {}
        }
        Self { key: key.into(), project, node, is_one_list }
    }

    /// The names that its records may have, the likeliest first.
    pub fn recorded_names(&self, project: Option<&PathBuf>) -> [String; 2] {
        let command: Vec<_> = self.own_words().iter().map(ToString::to_string).collect();
        let by_default =
            crate::naming::from_command(&command, project.unwrap_or(&PathBuf::new()), &[]);
        [self.wrapper_flag("--server").unwrap_or(&self.key).to_owned(), by_default]
    }

    /// The value that its wrapper is given for this flag.
    pub fn wrapper_flag(&self, flag: &str) -> Option<&str> {
        let words = &self.words()[..self.wrapped_at()?];
        let apart = words.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
        apart.or_else(|| words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('=')))
    }

    /// No `keys` stands for all.
    pub fn is_among(&self, keys: &[String]) -> bool {
        keys.is_empty() || keys.contains(&self.key)
    }

    pub fn is_disabled(&self) -> bool {
        self.is("enabled", false) || self.is("disabled", true)
    }

    pub(crate) fn is(&self, key: &str, wanted: bool) -> bool {
        matches!(self.node.get(key), Some(Node { value: Value::Boolean(it), .. }) if *it == wanted)
    }

    /// Whether what it runs has the same name wherever it is started, as a script's need not.
    pub fn names_what_runs(&self) -> bool {
        let is_named =
            |it: &Launch<'_>| matches!(it.target, Target::Package { .. } | Target::Image { .. });
        let words = self.own_words();
        Launch::parse(&words).filter(is_named).is_some() && !words.iter().any(|it| it.contains('$'))
    }

    /// The one version, or the digest, that its command allows.
    pub fn exact_release(&self) -> Option<&str> {
        Launch::parse(&self.own_words())?.exact_release()
    }

    /// The only tools that its client is to take, where it lists them.
    pub fn only_tools(&self) -> Option<Vec<&str>> {
        let list = self.node.get("enabled_tools").or(self.node.get("includeTools"))?;
        Some(list.items().iter().filter_map(Node::text).collect())
    }

    pub fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.node.get(key)?.text()
    }

    /// The names in one of its tables.
    pub fn names_in(&self, key: &str) -> impl Iterator<Item = &str> {
        self.node.get(key).into_iter().flat_map(Node::members).map(|it| it.key.as_str())
    }

    /// With their values, where those are text or numbers.
    pub fn texts_in(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        let members = self.node.get(key).into_iter().flat_map(Node::members);
        members.filter_map(|it| Some((it.key.as_str(), it.node.text()?)))
    }

    pub(super) fn url_node(&self) -> Option<&Node> {
        let is_stdio =
            self.text("type").map_or(self.has("command"), |it| it == "stdio" || it == "local");
        URL_KEYS.iter().find_map(|key| self.node.get(key)).filter(|_| !is_stdio)
    }

    pub fn url(&self) -> Option<&str> {
        self.url_node()?.text()
    }

    pub(super) fn arguments(&self) -> &[Node] {
        self.node.get("args").map_or(&[], Node::items)
    }

    /// The command and its arguments. One that is neither text nor a number is empty.
    pub fn words(&self) -> Vec<&str> {
        let arguments = self.arguments().iter().map(|it| it.text().unwrap_or_default());
        self.text("command").into_iter().chain(arguments).collect()
    }

    /// If it is wrapped, where the server's own command stands among the `words`.
    pub fn wrapped_at(&self) -> Option<usize> {
        let words = self.words();
        let end =
            words.iter().position(|word| *word == "--").filter(|end| end + 1 < words.len())?;
        let is_ours = |word: &&str| {
            program(Spec::new(None, word).name()) == "mcpblame" || program(word) == "mcpblame"
        };
        let is_launched = ["npx", "pipx", "uv", "uvx"].contains(&&*program(words[0]));
        (is_ours(&words[0]) || (is_launched && words[..end].iter().any(is_ours))).then_some(end + 1)
    }

    /// `wrap` begins with the entry's key as `--server`.
    pub fn is_wrapped_by_hand(&self) -> bool {
        let Some(words) = self.wrapped_at().map(|at| self.words()[1..at].to_vec()) else {
            return false;
        };
        match words.strip_prefix(&["stdio"]).unwrap_or(&words) {
            ["--server", name, ..] => *name != self.key,
            [flag, ..] => {
                flag.strip_prefix("--server=") != Some(&self.key) && !self.key.trim().is_empty()
            }
            [] => true,
        }
    }

    /// Without any wrapper.
    pub fn own_words(&self) -> Vec<&str> {
        self.words().split_off(self.wrapped_at().unwrap_or(0))
    }

    /// Those in its command, its variables and its headers.
    pub fn secrets(&self) -> Vec<String> {
        let words: Vec<_> = self.words().into_iter().chain(self.url()).map(String::from).collect();
        let named = ["env", "headers"].into_iter().flat_map(|it| self.texts_in(it));
        secrets_of_command(&words, named.map(|(name, value)| (name.into(), value.into())))
    }

    /// Its command or URL, without what is secret in it, and without any value of its `env`.
    pub fn shown(&self, words: &[&str]) -> String {
        let variables = self.texts_in("env").chain(self.texts_in("environment"));
        shown(words, variables.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// The same for strangers to read: also without paths, addresses and the values that the server is given.
    pub fn shown_in_public(&self) -> String {
        let words = self.own_words();
        let launch = Launch::parse(&words);
        let is_public = |word: &str| match launch.as_ref().map(|it| it.target) {
            Some(Target::Package { spec, .. }) => {
                word == spec.text && matches!(spec.source, Source::Registry { .. })
            }
            Some(Target::Image { name, .. }) => word == name,
            _ => false,
        };
        let first_argument = launch.as_ref().map_or(1, |it| it.first_argument_in(&words));
        let public = |(at, word): (usize, &&str)| {
            let (flag, value) = word.split_at(word.find('=').map_or(0, |it| it + 1));
            let is_plain =
                value.parse::<f64>().is_ok_and(|it| it < 1e5) || PLAIN_VALUES.contains(&value);
            let is_flag = flag.is_empty() && word.starts_with('-');
            let is_given = !is_flag
                && (at >= first_argument
                    || !(flag.is_empty() || flag.starts_with('-') || value.starts_with('=')));
            match value.split_once("://") {
                _ if at == 0 => program(word),
                _ if is_public(word) => word.to_string(),
                _ if flag.contains(['/', '\\']) => "<path>".into(),
                Some((scheme, _)) if !scheme.contains('/') => format!("{flag}{scheme}://<address>"),
                _ if value.contains(['/', '\\']) && !value.starts_with('@') => {
                    format!("{flag}<path>")
                }
                _ if is_given && !is_plain => {
                    format!("{flag}<value>")
                }
                _ => word.to_string(),
            }
        };
        let words: Vec<_> = words.iter().enumerate().map(public).collect();
        self.shown(&Vec::from_iter(words.iter().map(String::as_str)))
    }
}

/// For words that come with no variables.
pub fn shown_alone(words: &[String]) -> String {
    shown(&words.iter().map(String::as_str).collect::<Vec<_>>(), Vec::new())
}

/// As `Authorization:${TOKEN}` does, which would else be masked as a header with its value.
fn only_names_a_variable(word: &str) -> bool {
    let is_name = |text: &str| {
        text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    let parts = word.strip_suffix('}').and_then(|it| it.split_once(":${"));
    parts.is_some_and(|(header, variable)| is_name(header) && is_name(variable))
}

/// A command or a URL, without what is secret in it.
fn shown(words: &[&str], variables: Vec<(String, String)>) -> String {
    let owned: Vec<_> = words.iter().flat_map(|it| it.split(' ')).map(String::from).collect();
    let secrets = secrets_of_command(&owned, variables.clone());
    let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
    let piece = |piece: &str| {
        let value = piece.split_once('=').map_or(piece, |it| it.1);
        let url = piece.find("http://").or(piece.find("https://"));
        match url.map(|at| at + origin_of(&piece[at..]).len()) {
            _ if value.len() > 3 && variables.iter().any(|it| it.1 == value) => {
                piece.replace(value, "<env>")
            }
            // Some services put the key into the path.
            Some(end) if end + 1 < piece.len() && !piece.starts_with("git+") => {
                format!("{}/…", &piece[..end])
            }
            _ => piece.to_owned(),
        }
    };
    let shown = words.iter().map(|word| {
        let spec = Spec::new(Some(Registry::Pypi), word.trim_start_matches("--with="));
        // `pyjwt==2.10.1` would else be masked as a secret with its name.
        if only_names_a_variable(word) || (word.contains("==") && spec.exact_version().is_some()) {
            return word.to_string();
        }
        let word = secrets_only(word, &secrets).split(' ').map(piece).collect::<Vec<_>>().join(" ");
        if word.is_empty() || word.contains(' ') { format!("\"{word}\"") } else { word }
    });
    shown.collect::<Vec<_>>().join(" ")
}
