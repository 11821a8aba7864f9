//! The default name of a server: one that stays the same across its versions, and tells it from
//! the others. That is its package, script or host, and never `npx`.

use std::path::Path;

use mcpblame_transport::http::Upstream;

use crate::command::{self, Launch, Spec, Target, program, without_ending};

/// These say nothing, so the folder above is asked.
const GENERIC: &[&str] = &[
    ".bin", "__main__", "app", "bin", "build", "cli", "debug", "dist", "index", "lib", "main",
    "mcp", "out", "release", "run", "server", "src", "start", "stdio", "target",
];

pub fn from_upstream(upstream: &Upstream) -> String {
    match (upstream.is_loopback(), upstream.port()) {
        (true, port) => format!("localhost:{port}"),
        (false, 80 | 443) => upstream.host().to_ascii_lowercase(),
        (false, port) => format!("{}:{port}", upstream.host().to_ascii_lowercase()),
    }
}

/// The name is in every record and file name, so it must not be made of any of the `secrets`.
pub fn from_command(command: &[String], folder: &Path, secrets: &[String]) -> String {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    let is_safe =
        |name: &String| !name.is_empty() && !name.contains('=') && !secrets.contains(name);
    // A whole command line given as one word, or a variable put in front, is a common mistake.
    let first = words.first().and_then(|word| word.split([' ', '=']).next()).unwrap_or("server");
    let is_one_word = words.first().is_some_and(|word| *word == first || Path::new(word).exists());
    let launch = Launch::parse(&words).filter(|_| is_one_word);
    let name = launch.map(|it| from_launch(&it, folder)).filter(is_safe);
    name.unwrap_or_else(|| program(first))
}

fn from_launch(launch: &Launch<'_>, folder: &Path) -> String {
    // Smithery is told its server as `run NAME`.
    let is_verb = |word: &&&str| **word != "run";
    let told = launch.arguments.iter().skip_while(is_verb).nth(1).filter(|_| launch.is_bridge());
    match (launch.bridged(), told, launch.target) {
        (Some(upstream), ..) => from_upstream(&upstream),
        (_, Some(package), _) => Spec::new(None, package).name().into(),
        // A URL may end in anything, and hold a password.
        (.., Target::Package { spec, program: Some(program) }) if spec.text.contains("://") => {
            program.into()
        }
        (.., Target::Package { spec, .. }) => spec.name().into(),
        (.., Target::Module(name)) => name.into(),
        (.., Target::Script(path)) => {
            script(path, launch.folder.unwrap_or(&folder.to_string_lossy()))
        }
        (.., Target::Image { name, .. } | Target::Container(name)) => {
            command::repository(name).into()
        }
        (.., Target::Program(name)) => without_ending(name).into(),
        (.., Target::Unknown) => launch.launcher.clone(),
    }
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

/// It tells a laptop's projects apart, and is too short to give their paths away.
pub fn folder_hash(folder: &Path) -> String {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
    mcpblame_store::derived_name(&real.to_string_lossy())[..6].into()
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
            ("uv run --with mcp[cli] mcp run /home/sam/weather/main.py", "weather"),
            ("uvx fastmcp dev /srv/recipes/server.py:app", "recipes"),
            ("/p/.venv/bin/mcp run notes.py", "notes"),
            (r#"cmd.exe /d /s /c "npx -y crm""#, "crm"),
            ("dnx --source https://nuget.example/v3/index.json Acme.Crm@1.0.0 --yes", "Acme.Crm"),
            ("python -c print(1)", "python"),
            ("uvx --prerelease allow -qw pandas crm", "crm"),
            ("op run --env-file x.env -- npx -y crm@latest", "crm"),
            ("wsl.exe -d Ubuntu -e bash -lc cd /srv && TOKEN=X exec uvx crm 2>&1", "crm"),
            ("aws-vault exec prod -- timeout -k 5 60 pnpm --silent dlx crm", "crm"),
            ("ssh -i key -T host docker run -i crm:2", "crm"),
            ("bunx --bun crm", "crm"),
            ("npx -y tsx@4.1.0 crm.ts", "crm"),
            ("uvx --from mcp[cli] mcp run crm.py", "crm"),
            ("npx -y cross-env@7.0.3 A=1 npx crm@latest", "crm"),
            ("python3 -m pipx run crm", "crm"),
            ("conda run -n work uvx crm", "crm"),
            ("docker run -i node:20 npx -y crm@latest", "crm"),
            ("github-mcp-server stdio", "github-mcp-server"),
        ] {
            let words: Vec<_> = command.split(' ').map(String::from).collect();
            assert_eq!(from_command(&words, Path::new("/home/project"), &[]), name, "{command}");
        }
        assert_eq!(from_command(&["npx -y crm --api-key X".into()], Path::new("/"), &[]), "npx");
    }
}
