//! Reads a server's command: what it starts, and through which launcher.

use std::ffi::OsString;

use mcpblame_observe::mask::{is_sensitive_name, secrets_of_command};
use mcpblame_transport::http::Upstream;

const BRIDGES: &[&str] = &["@smithery/cli", "mcp-remote", "mcp-proxy", "supergateway"];
const LAUNCHERS: &[&str] = &[
    "bun", "bunx", "cargo", "deno", "dnx", "dotnet", "env", "exec", "fastmcp", "go", "java",
    "node", "nodejs", "npm", "npx", "php", "pipx", "pnpm", "pnpx", "poetry", "py", "python",
    "ruby", "ts-node", "tsx", "uv", "uvx", "wsl", "yarn",
];
/// They fetch what they run.
pub const FETCHERS: [&str; 8] = ["bunx", "dnx", "docker", "npx", "pipx", "pnpx", "podman", "uvx"];
const VERBS: &[&str] = &["dlx", "exec", "run", "start", "tool", "x"];
/// Launchers' flags whose value is not the server.
const FLAGS_WITH_VALUES: &[&str] = &[
    "--add-source",
    "--before",
    "--cache",
    "--conditions",
    "--config",
    "--configfile",
    "--constraints",
    "--default-index",
    "--distribution",
    "--env-file",
    "--exclude-newer",
    "--extra",
    "--extra-index-url",
    "--group",
    "--import",
    "--index",
    "--index-url",
    "--loader",
    "--loglevel",
    "--manifest-path",
    "--python",
    "--registry",
    "--require",
    "--source",
    "--verbosity",
    "--version",
    "--with",
    "--with-editable",
    "--with-requirements",
    "-W",
    "-X",
    "-cp",
    "-classpath",
    "-r",
];
const FLAGS_WITH_FOLDERS: &[&str] = &["--cwd", "--directory", "--prefix", "--project"];
const FLAGS_WITH_PACKAGES: &[&str] = &["--from", "--package", "--spec", "-p"];
const CONTAINER_SWITCHES: &[&str] =
    &["--init", "--interactive", "--privileged", "--quiet", "--read-only", "--rm", "--tty"];
const SCRIPT_ENDINGS: &[&str] = &[
    ".bat", ".cjs", ".cmd", ".dll", ".exe", ".go", ".jar", ".js", ".mjs", ".mts", ".php", ".py",
    ".rb", ".sh", ".ts",
];

const SHELLS: &[&str] = &["sh", "ash", "bash", "zsh", "dash", "cmd", "powershell", "pwsh"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target<'a> {
    /// As it was written, with any version. For `node` and the like it may be a file with no ending.
    Package(&'a str),
    Module(&'a str),
    /// `.` stands for the project in the folder.
    Script(&'a str),
    Image(&'a str),
    /// Found in `PATH`.
    Program(&'a str),
}

#[derive(Debug)]
pub struct Launch<'a> {
    /// The innermost, or empty.
    pub launcher: String,
    pub target: Target<'a>,
    /// Where a launcher's flag says to work.
    pub folder: Option<&'a str>,
    /// The URL that a package comes from, as in `--from git+https://…`.
    pub source: Option<&'a str>,
}

impl<'a> Launch<'a> {
    pub fn parse(words: &[&'a str]) -> Option<Self> {
        launched(words, None)
    }

    /// Whether it names a package that its launcher fetches, and not one that is installed.
    pub fn fetches(&self, words: &[&str]) -> bool {
        let Target::Package(spec) = self.target else { return false };
        let mut before = words.iter().flat_map(|it| it.split(' ')).take_while(|it| *it != spec);
        FETCHERS.contains(&&*self.launcher)
            || before.any(|word| ["dlx", "exec", "tool", "x"].contains(&word))
    }

    /// That package as it is written, if it comes from a registry.
    pub fn fetched(&self, words: &[&str]) -> Option<&'a str> {
        let Target::Package(spec) = self.target else { return None };
        (self.fetches(words)
            && self.source.is_none()
            && !spec.contains([':', '\\'])
            && !spec.starts_with(['.', '/', '~']))
        .then_some(spec)
    }

    pub fn is_python(&self) -> bool {
        ["fastmcp", "mcp", "pipx", "poetry", "py", "python", "uv", "uvx"].contains(&&*self.launcher)
    }

    pub fn is_bridge(&self) -> bool {
        let (Target::Package(text) | Target::Script(text) | Target::Program(text)) = self.target
        else {
            return false;
        };
        is_bridge(&package(text)) || BRIDGES.iter().any(|it| text.contains(&format!("/{it}/")))
    }
}

pub fn is_bridge(name: &str) -> bool {
    BRIDGES.iter().any(|bridge| name.ends_with(bridge))
}

/// The URL that a bridge is given.
pub fn bridged(words: &[&str]) -> Option<Upstream> {
    words.iter().flat_map(|it| it.split_whitespace()).find_map(|word| word.parse().ok())
}

/// `https://host:port`, as it is spelt.
pub fn origin_of(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + 3);
    url[start..].find(['/', '?', '#']).map_or(url, |end| &url[..start + end])
}

/// Those in the command, and in the environment that it inherits from us.
pub fn secrets(command: &[OsString]) -> Vec<String> {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
    secrets_of_command(&command.iter().map(text).collect::<Vec<_>>(), variables)
}

pub fn is_launcher(name: &str) -> bool {
    LAUNCHERS.contains(&name)
}

pub fn is_shell(name: &str) -> bool {
    SHELLS.contains(&name)
}

/// A program's name without its folder, ending or version: `python` for `/bin/python3.12`.
pub fn program(word: &str) -> String {
    let name = without_ending(word.rsplit(['/', '\\']).next().unwrap_or(word)).to_ascii_lowercase();
    if name.starts_with("python") && !name.contains('-') { "python".to_owned() } else { name }
}

fn launched<'a>(words: &[&'a str], folder: Option<&'a str>) -> Option<Launch<'a>> {
    let (first, rest) = words.split_first()?;
    let name = program(first);
    let (launcher, target) = match name.as_str() {
        shell if is_shell(shell) => match *rest.first()? {
            flag if flag.starts_with('-') || (shell == "cmd" && flag.starts_with('/')) => {
                return in_shell(rest, folder);
            }
            script => (name, Target::Script(script)),
        },
        "docker" | "podman" => (name, Target::Image(image(rest)?)),
        _ if is_sdk_runner(words) => return after_launcher(&name, &rest[1..], folder),
        launcher if is_launcher(launcher) => return after_launcher(launcher, rest, folder),
        _ if first.contains(['/', '\\']) => (String::new(), Target::Script(first)),
        _ => (String::new(), Target::Program(first)),
    };
    Some(Launch { launcher, target, folder, source: None })
}

/// The Python SDKs' own commands, as in `mcp run FILE`.
fn is_sdk_runner(words: &[&str]) -> bool {
    matches!(words, [name, "run" | "dev", _, ..] if ["fastmcp", "mcp"].contains(&&*program(name)))
}

fn in_shell<'a>(words: &[&'a str], folder: Option<&'a str>) -> Option<Launch<'a>> {
    // Only a launcher is trusted to be followed by a name. Any other word could be a secret.
    let words = words.iter().flat_map(|it| it.split_whitespace());
    let words: Vec<_> = words.map(|it| it.trim_matches(['"', '\'', ';'])).collect();
    let start =
        words.iter().position(|word| is_launcher(&program(word)) || program(word) == "docker")?;
    launched(&words[start..], folder)
}

pub fn after_launcher<'a>(
    launcher: &str,
    words: &[&'a str],
    mut folder: Option<&'a str>,
) -> Option<Launch<'a>> {
    let found =
        |target, folder| Some(Launch { launcher: launcher.into(), target, folder, source: None });
    let mut index = 0;
    while let Some(&word) = words.get(index) {
        let (flag, attached) =
            word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let value = attached.or(words.get(index + 1).copied());
        let is_uv_python = launcher.starts_with("uv") && flag == "-p";
        match flag {
            "-e" | "-c" | "--eval" if !launcher.starts_with("uv") => return None,
            "-m" => return found(Target::Module(value?), folder),
            _ if FLAGS_WITH_PACKAGES.contains(&flag) && !is_uv_python => {
                let rest = words.get(index + 1 + usize::from(attached.is_none())..)?;
                let named = after_launcher(launcher, rest, folder);
                // Of several packages the server is the last, which is where `pin` puts it.
                if rest.first().is_some_and(|it| it.split('=').next() == Some(flag)) {
                    return named;
                }
                return match named.filter(|_| value.is_some_and(|it| it.contains("://"))) {
                    Some(launch) => Some(Launch { source: value, ..launch }),
                    None => found(Target::Package(value?), folder),
                };
            }
            _ if FLAGS_WITH_FOLDERS.contains(&flag) => folder = Some(value?),
            _ if flag.starts_with('-') && is_sensitive_name(flag) => {}
            _ if FLAGS_WITH_VALUES.contains(&flag) || ["-c", "-p"].contains(&flag) => {}
            _ if word.starts_with('-') || VERBS.contains(&word) || is_assignment(word) => {
                index += 1;
                continue;
            }
            _ if LAUNCHERS.contains(&&*program(word))
                || is_sdk_runner(&words[index..])
                || ["env", "exec", "wsl"].contains(&launcher) =>
            {
                return launched(&words[index..], folder);
            }
            // After the colon comes the object in the file.
            _ if word.contains(".py:") => {
                return found(Target::Script(word.rsplit_once(':')?.0), folder);
            }
            _ if word.starts_with(['.', '/', '~'])
                || word.contains('\\')
                || (without_ending(word) != word && !word.contains("://")) =>
            {
                return found(Target::Script(word), folder);
            }
            _ => return found(Target::Package(word), folder),
        }
        index += if attached.is_some() { 1 } else { 2 };
    }
    found(Target::Script("."), folder)
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        !value.starts_with('=') && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

fn image<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut rest = words.iter().skip_while(|word| !["run", "exec"].contains(word)).skip(1);
    while let Some(word) = rest.next() {
        let takes_value = match word.strip_prefix("--") {
            Some(long) => {
                !long.contains('=')
                    && !long.starts_with("no-")
                    && !CONTAINER_SWITCHES.contains(word)
            }
            // Of `-ie`, the last letter does. Of `-eKEY`, the value is attached.
            None => word.trim_start_matches(['-', 'i', 't', 'd', 'q', 'P', 'T']).len() == 1,
        };
        if !word.starts_with('-') {
            return Some(word);
        } else if takes_value {
            rest.next();
        }
    }
    None
}

/// An image's name without its tag or digest.
pub fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |it| it.0)
}

/// `@scope/name` from `@scope/name@1.2`, `name[extra]==1.2` or `git+https://host/name.git@tag`.
pub fn package(spec: &str) -> String {
    let spec = match spec.split_once("://") {
        Some((_, url)) => {
            url.split(['?', '#']).next().and_then(|it| it.rsplit('/').next()).unwrap_or(url)
        }
        None => spec.trim_start_matches("npm:").trim_start_matches("jsr:"),
    };
    let end = spec
        .char_indices()
        .skip(1)
        .find(|(_, c)| "@=<>~[!".contains(*c))
        .map_or(spec.len(), |(at, _)| at);
    spec[..end].trim_end_matches(".git").to_owned()
}

/// Python spells one name in several ways.
pub fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

pub fn is_same_package(one: &str, other: &str) -> bool {
    normalized(one) == normalized(other)
}

pub fn without_ending(name: &str) -> &str {
    let ending = SCRIPT_ENDINGS.iter().find(|ending| name.to_ascii_lowercase().ends_with(*ending));
    &name[..name.len() - ending.map_or(0, |ending| ending.len())]
}

/// The one version that a package's spec allows. To npm, `1.2` is a range.
pub fn exact_version<'a>(launcher: &str, spec: &'a str) -> Option<&'a str> {
    let is_python = ["uv", "uvx", "pipx"].contains(&launcher);
    let after_at = || spec.rsplit_once('@').filter(|it| !it.0.is_empty() && !spec.contains("://"));
    let version = spec.split_once("==").or_else(after_at)?.1.trim_start_matches(['=', 'v']);
    let is_plain = version.chars().all(|c| c.is_ascii_alphanumeric() || ".+-!".contains(c));
    let numbers = version.split(['.', '-', '+']).take_while(|it| it.starts_with(char::is_numeric));
    (is_plain && numbers.count() >= if is_python { 1 } else { 3 }).then_some(version)
}
