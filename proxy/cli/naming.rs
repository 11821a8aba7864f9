//! The default name of a server: one that stays the same across its versions, and tells it from
//! the others. That is its package, script or host, and never `npx`.

use std::path::Path;

use mcpblame_observe::mask::is_sensitive_name;
use mcpblame_transport::http::Upstream;

const BRIDGES: &[&str] = &["@smithery/cli", "mcp-remote", "mcp-proxy", "supergateway"];
const LAUNCHERS: &[&str] = &[
    "bun", "bunx", "cargo", "deno", "dnx", "dotnet", "env", "exec", "fastmcp", "go", "java",
    "node", "nodejs", "npm", "npx", "php", "pipx", "pnpm", "pnpx", "poetry", "py", "python",
    "ruby", "ts-node", "tsx", "uv", "uvx", "wsl", "yarn",
];
const VERBS: &[&str] = &["dlx", "exec", "run", "start", "tool", "x"];
/// Launchers' flags whose value is not the server.
const FLAGS_WITH_VALUES: &[&str] = &[
    "--cache",
    "--conditions",
    "--config",
    "--default-index",
    "--distribution",
    "--env-file",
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
/// These say nothing, so the folder above is asked.
const GENERIC: &[&str] = &[
    ".bin", "__main__", "app", "bin", "build", "cli", "debug", "dist", "index", "lib", "main",
    "mcp", "out", "release", "run", "server", "src", "start", "stdio", "target",
];
const SCRIPT_ENDINGS: &[&str] = &[
    ".bat", ".cjs", ".cmd", ".dll", ".exe", ".go", ".jar", ".js", ".mjs", ".mts", ".php", ".py",
    ".rb", ".sh", ".ts",
];

pub(crate) fn of_upstream(upstream: &Upstream) -> String {
    match (upstream.is_loopback(), upstream.port()) {
        (true, port) => format!("localhost:{port}"),
        (false, 80 | 443) => upstream.host().to_ascii_lowercase(),
        (false, port) => format!("{}:{port}", upstream.host().to_ascii_lowercase()),
    }
}

/// The name is in every record and file name, so it must not be made of any of the `secrets`.
pub(crate) fn of_command(command: &[String], folder: &Path, secrets: &[String]) -> String {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    let is_safe =
        |name: &String| !name.is_empty() && !name.contains('=') && !secrets.contains(name);
    // A whole command line given as one word, or a variable put in front, is a common mistake.
    let first = words.first().and_then(|word| word.split([' ', '=']).next()).unwrap_or("server");
    let is_one_word = words.first().is_some_and(|word| *word == first || Path::new(word).exists());
    let name =
        launched(&words, &folder.to_string_lossy()).filter(|name| is_safe(name) && is_one_word);
    let name = name.unwrap_or_else(|| program(first));
    if !BRIDGES.iter().any(|bridge| name.ends_with(bridge)) {
        return name;
    }
    let words: Vec<_> = words.iter().flat_map(|it| it.split_whitespace()).collect();
    let inner = || {
        let start = words.iter().rposition(|word| ["--stdio", "run"].contains(word))?;
        after_launcher("npx", &words[start + 1..], &folder.to_string_lossy()).filter(is_safe)
    };
    words
        .iter()
        .find_map(|word| word.parse().ok())
        .map(|it| of_upstream(&it))
        .or_else(inner)
        .unwrap_or(name)
}

/// A program's name without its folder, ending or version: `python` for `/bin/python3.12`.
fn program(word: &str) -> String {
    let name = without_ending(word.rsplit(['/', '\\']).next().unwrap_or(word)).to_ascii_lowercase();
    if name.starts_with("python") && !name.contains('-') { "python".to_owned() } else { name }
}

fn launched(words: &[&str], folder: &str) -> Option<String> {
    let (first, rest) = words.split_first()?;
    match program(first).as_str() {
        "sh" | "bash" | "zsh" | "dash" | "cmd" | "powershell" | "pwsh" => in_shell(rest, folder),
        "docker" | "podman" => image(rest),
        launcher if LAUNCHERS.contains(&launcher) => after_launcher(launcher, rest, folder),
        _ if first.contains(['/', '\\']) => Some(script(first, folder)),
        _ => Some(without_ending(first).to_owned()),
    }
}

fn in_shell(words: &[&str], folder: &str) -> Option<String> {
    let (first, rest) = words.split_first()?;
    if !first.starts_with('-') && !first.eq_ignore_ascii_case("/c") {
        return Some(script(first, folder));
    }
    // Only a launcher is trusted to be followed by a name. Any other word could be a secret.
    let words: Vec<_> = rest
        .iter()
        .flat_map(|it| it.split_whitespace())
        .map(|it| it.trim_matches(['"', '\'', ';']))
        .collect();
    let start = words
        .iter()
        .position(|word| LAUNCHERS.contains(&&*program(word)) || program(word) == "docker")?;
    launched(&words[start..], folder)
}

fn after_launcher(launcher: &str, words: &[&str], folder: &str) -> Option<String> {
    let mut folder = folder;
    let mut index = 0;
    while let Some(&word) = words.get(index) {
        let (flag, attached) =
            word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let value = attached.or(words.get(index + 1).copied());
        let is_uv_python = launcher.starts_with("uv") && flag == "-p";
        match flag {
            "-e" | "-c" | "--eval" => return None,
            "-m" => return Some(value?.to_owned()),
            _ if FLAGS_WITH_PACKAGES.contains(&flag)
                && !is_uv_python
                && !value?.contains("://") =>
            {
                return Some(package(value?));
            }
            _ if FLAGS_WITH_FOLDERS.contains(&flag) => folder = value?,
            _ if flag.starts_with('-') && is_sensitive_name(flag) => {}
            _ if FLAGS_WITH_VALUES.contains(&flag) || FLAGS_WITH_PACKAGES.contains(&flag) => {}
            _ if word.starts_with('-') || VERBS.contains(&word) || is_assignment(word) => {
                index += 1;
                continue;
            }
            _ if LAUNCHERS.contains(&&*program(word))
                || ["env", "exec", "wsl"].contains(&launcher) =>
            {
                return launched(&words[index..], folder);
            }
            _ if word.starts_with(['.', '/', '~'])
                || word.contains('\\')
                || without_ending(word) != word =>
            {
                return Some(script(word, folder));
            }
            _ => return Some(package(word)),
        }
        index += if attached.is_some() { 1 } else { 2 };
    }
    Some(script(".", folder))
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        !value.starts_with('=') && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

fn image(words: &[&str]) -> Option<String> {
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
            let name = word.split('@').next()?;
            return Some(
                name.rsplit_once(':')
                    .filter(|(_, tag)| !tag.contains('/'))
                    .map_or(name, |it| it.0)
                    .to_owned(),
            );
        } else if takes_value {
            rest.next();
        }
    }
    None
}

/// `@scope/name` from `@scope/name@1.2`, `name[extra]==1.2` or `git+https://host/name.git@tag`.
fn package(spec: &str) -> String {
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

fn without_ending(name: &str) -> &str {
    let ending = SCRIPT_ENDINGS.iter().find(|ending| name.to_ascii_lowercase().ends_with(*ending));
    &name[..name.len() - ending.map_or(0, |ending| ending.len())]
}

fn script(path: &str, folder: &str) -> String {
    let is_absolute = path.starts_with(['/', '~']) || path.get(1..2) == Some(":");
    let whole = if is_absolute { path.to_owned() } else { format!("{folder}/{path}") };
    let parts: Vec<_> = whole.split(['/', '\\']).filter(|part| !["", "."].contains(part)).collect();
    match parts.rsplit(|&part| part == "node_modules").next().filter(|it| it.len() < parts.len()) {
        Some([scope, name, ..]) if scope.starts_with('@') => return format!("{scope}/{name}"),
        Some([name, ..]) if *name != ".bin" => return (*name).to_owned(),
        _ => {}
    }
    let mut names = parts.iter().rev().map(|part| without_version(without_ending(part)));
    let own = names.clone().next().unwrap_or_default();
    names
        .find(|name| !name.is_empty() && !name.starts_with('.') && !GENERIC.contains(name))
        .unwrap_or(own)
        .to_owned()
}

/// `crm` from `crm-4.2.0`, and nothing from `v4.2.0`.
fn without_version(name: &str) -> &str {
    let is_version = |text: &str| {
        let (major, rest) = text.trim_start_matches('v').split_once('.').unwrap_or_default();
        major.parse::<u32>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit())
    };
    let start = name.match_indices(['-', '_', '@']).find(|(at, _)| is_version(&name[at + 1..]));
    if is_version(name) { "" } else { &name[..start.map_or(name.len(), |(at, _)| at)] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_named_for_what_runs_and_not_for_its_launcher_or_version() {
        for (command, name) in [
            ("npx -y @acme/crm@4.2.0 --api-key X", "@acme/crm"),
            ("npx --registry https://r.example -p crm@latest crm-bin", "crm"),
            (r"cmd /c npx.cmd -y crm", "crm"),
            ("uvx -p 3.12 --with a mcp-server-git==1.2", "mcp-server-git"),
            ("uvx --from git+https://u:p@h/acme/crm.git@v2 crm-mcp", "crm-mcp"),
            ("uv --directory /srv/weather run server.py", "weather"),
            ("/usr/bin/python3.12 -u -m acme.crm", "acme.crm"),
            ("node --require x /opt/crm-4.2.0/dist/index.js", "crm"),
            ("node /p/node_modules/@acme/crm/dist/index.js", "@acme/crm"),
            (r"C:\nodejs\node.exe C:\tools\crm\build\index.js", "crm"),
            ("node build/index.js", "project"),
            ("env TOKEN=X python search.py", "search"),
            ("java -Xmx1g -jar /opt/crm-4.2.0-all.jar", "crm"),
            ("docker run -i --rm -e TOKEN=X -e KEY ghcr.io/acme/crm:4.2 stdio", "ghcr.io/acme/crm"),
            ("docker run -it host:5000/crm@sha256:9c1a", "host:5000/crm"),
            ("npx mcp-remote@0.1 https://MCP.example.com/sse?key=X", "mcp.example.com"),
            ("/p/node_modules/.bin/mcp-remote http://127.0.0.1:81/mcp", "localhost:81"),
            ("sh -c TOKEN=X; ./serve", "sh"),
            ("API_KEY=X crm", "api_key"),
            ("npx --_authToken X -y crm", "crm"),
            ("docker run -ie TOKEN=X -P --no-healthcheck crm stdio", "crm"),
            ("docker compose run --rm -T crm serve", "crm"),
            ("npx -y @smithery/cli@latest run @acme/crm --key X", "@acme/crm"),
            ("npx -y supergateway --stdio uvx crm", "crm"),
            ("python -c print(1)", "python"),
            ("github-mcp-server stdio", "github-mcp-server"),
        ] {
            let words: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(of_command(&words, Path::new("/home/project"), &[]), name, "{command}");
        }
        assert_eq!(of_command(&["npx -y crm --api-key X".into()], Path::new("/"), &[]), "npx");
    }
}
