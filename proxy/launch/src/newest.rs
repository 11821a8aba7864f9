//! Asks for a server's releases through the user's own npm, uv or docker, so that their registries
//! and sign-ins hold. Nothing else in mcpblame touches a registry.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow, bail, ensure};
use mcpblame_record::registry::Registry;
use mcpblame_record::text::lossy;
use mcpblame_transport::stdio::locate;
use serde_json::Value;

use crate::command::{self, Launch, Source, Target};

/// The flags of a launcher that say where packages come from. Each takes a value.
const NPM_FLAGS: [&str; 2] = ["--registry", "--userconfig"];
#[rustfmt::skip]
const UV_FLAGS: [&str; 12] = [
    "--index", "--index-url", "-i", "--default-index", "--extra-index-url", "--find-links", "-f",
    "--config-file", "--cache-dir", "--python", "-p", "--prerelease",
];
const UV_SWITCHES: [&str; 3] = ["--offline", "--no-index", "--native-tls"];
/// npm would else wait for minutes on a network that is down.
pub(crate) const PATIENCE: [(&str, &str); 3] = [
    ("npm_config_fetch_retry_mintimeout", "500"),
    ("npm_config_fetch_retry_maxtimeout", "2000"),
    ("npm_config_update_notifier", "false"),
];
const MAX_RELEASES: usize = 500;

#[derive(Clone, Copy)]
enum Origin<'a> {
    Package(Registry, &'a str),
    Image(&'a str),
}

pub struct Lookup<'a> {
    origin: Origin<'a>,
    /// Up to the server's own arguments.
    words: &'a [&'a str],
    variables: &'a [(String, String)],
    folder: Option<&'a Path>,
}

/// Runs the program that belongs with a command's launcher, such as `uv` beside `uvx`.
pub(crate) fn beside_launcher(words: &[&str], launchers: &[&str], name: &str) -> Command {
    let launcher = words.iter().find(|word| launchers.contains(&&*command::program(word)));
    let path = Path::new(launcher.unwrap_or(&"")).with_file_name(name);
    Command::new(locate::program(path.as_os_str()))
}

impl<'a> Lookup<'a> {
    /// `is_server` picks the server among the packages that a command fetches.
    pub fn new(
        words: &'a [&'a str],
        (variables, folder): (&'a [(String, String)], Option<&'a Path>),
        is_server: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Self> {
        let launch = Launch::parse(words).context("its command names no package or image")?;
        ensure!(!launch.is_bridge(), "it is hosted, so only its owner has its releases");
        let fetched = launch.fetches.iter().flat_map(|it| it.packages.iter().chain(&it.beside));
        let spec = fetched.copied().find(|it| is_server(it.name())).or(launch.package());
        let origin = match (launch.target, spec.map(|it| it.source)) {
            (Target::Image { name, .. }, _) => Origin::Image(name),
            (_, Some(Source::Registry { registry, name, .. })) if !launch.fetches.is_empty() => {
                Origin::Package(registry, name)
            }
            _ => bail!("its command fetches no release from a registry"),
        };
        let words = &words[..launch.first_argument_in(words)];
        Ok(Self { origin, words, variables, folder })
    }

    /// A version, or an image's digest.
    pub fn newest(&self) -> anyhow::Result<String> {
        let (newest, is_valid) = match self.origin {
            Origin::Package(Registry::Npm, name) => {
                let version = self.npm_view(name, "dist-tags.latest")?.as_str().map(String::from);
                (version.clone(), version.is_some_and(|it| Registry::Npm.is_version(&it)))
            }
            Origin::Package(Registry::Pypi, name) => (Some(self.uv_resolve(name)?), true),
            Origin::Package(Registry::Nuget, _) => {
                bail!("mcpblame cannot ask NuGet: name a release")
            }
            Origin::Image(name) => {
                let digest = self.image_digest(name)?;
                (digest.clone(), digest.is_some_and(|it| command::is_digest(&it)))
            }
        };
        newest.filter(|_| is_valid).context("its registry names no newest release")
    }

    /// The oldest first, and without those two.
    pub fn between(&self, old: &str, new: &str) -> anyhow::Result<Vec<String>> {
        match self.origin {
            Origin::Package(Registry::Npm, name) => {
                let all = self.npm_view(name, "versions")?;
                let all = all.as_array().into_iter().flatten().filter_map(Value::as_str);
                let mut all: Vec<_> = all.skip_while(|it| *it != old).skip(1).collect();
                all.truncate(all.iter().position(|it| *it == new).unwrap_or(0));
                all.retain(|version| Registry::Npm.is_version(version) && !version.contains('-'));
                Ok(all.into_iter().map(String::from).collect())
            }
            // uv lists no versions. It gives the newest that is below another.
            Origin::Package(Registry::Pypi, name) => {
                let below = |top: &String| self.uv_resolve(&format!("{name}>{old},<{top}")).ok();
                let all = std::iter::successors(Some(new.to_owned()), below);
                let mut all: Vec<_> = all.skip(1).take(MAX_RELEASES).collect();
                all.reverse();
                Ok(all)
            }
            _ => bail!("only the releases of npm and PyPI have an order that can be searched"),
        }
    }

    fn flags(&self, with_value: &[&str], alone: &[&str]) -> Vec<&str> {
        let is_wanted = |at: &usize| {
            let name = self.words[*at].split('=').next().unwrap_or_default();
            with_value.contains(&name)
                || alone.contains(&name)
                || with_value.contains(&self.words[*at - 1])
        };
        (1..self.words.len()).filter(is_wanted).map(|at| self.words[at]).collect()
    }

    fn npm_view(&self, name: &str, field: &str) -> anyhow::Result<Value> {
        let mut npm = beside_launcher(self.words, &["npx", "npm"], "npm");
        npm.args(["view", "--json", "--fetch-timeout=20000"]).args(self.flags(&NPM_FLAGS, &[]));
        let printed = self.printed_by(npm.args([name, field]), "")?;
        Ok(serde_json::from_str(&printed).unwrap_or_default())
    }

    fn uv_resolve(&self, requirement: &str) -> anyhow::Result<String> {
        let mut uv = beside_launcher(self.words, &["uvx", "uv"], "uv");
        uv.args(["pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate"]);
        let printed = self.printed_by(uv.args(self.flags(&UV_FLAGS, &UV_SWITCHES)), requirement)?;
        let version = printed.lines().find_map(|line| Some(line.split_once("==")?.1.trim()));
        let version = version.filter(|it| Registry::Pypi.is_version(it));
        version.map(String::from).context("uv names no release of it")
    }

    /// A pinned image has lost its tag, and then the default one is meant.
    fn image_digest(&self, image: &str) -> anyhow::Result<Option<String>> {
        let tagged = image.split('@').next().unwrap_or(image);
        let mut docker = beside_launcher(self.words, &["docker"], "docker");
        docker.args(["buildx", "imagetools", "inspect", "--format", "{{json .Manifest}}", tagged]);
        let manifest: Value =
            serde_json::from_str(&self.printed_by(&mut docker, "")?).unwrap_or_default();
        Ok(manifest["digest"].as_str().map(String::from))
    }

    fn printed_by(&self, command: &mut Command, input: &str) -> anyhow::Result<String> {
        let name = command.get_program().to_owned();
        command.envs(PATIENCE).envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = self.folder.filter(|it| it.is_dir()) {
            command.current_dir(folder);
        }
        let mut child = command.spawn().map_err(|it| anyhow!(locate::explain(&name, &it).1))?;
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        let stderr = lossy(&output.stderr);
        let said: Vec<_> = stderr.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        let name = command::program(&name.to_string_lossy());
        ensure!(output.status.success(), "{name} says: {}", said[..said.len().min(3)].join(" "));
        Ok(lossy(&output.stdout).into())
    }
}
