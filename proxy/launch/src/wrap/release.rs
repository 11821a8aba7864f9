//! Has a command name the release that worked. It changes versions only, or says why it cannot.

mod edits;
#[cfg(test)]
mod tests;

use mcpblame_record::pinning::Installer;
use mcpblame_record::registry::{Registry, is_plain_name, split_release};
use mcpblame_record::{Ecosystem, Timestamp};

use crate::command::{self, Fetch, Launch, Source, Spec, Target};
use edits::{Edits, place_of};

pub(super) const HOSTED: &str = "it is hosted, and only its owner can go back";
const STARTED_ELSEWHERE: &str =
    "it is only a bridge to a local port. Pin the server where it is started";
const NOT_FETCHED: &str =
    "its command does not fetch a release. Install the one that worked, by hand";
/// These break servers most often, so they are held by version where a date may not hold them.
const SDKS: [&str; 4] = ["mcp", "fastmcp", "@modelcontextprotocol/sdk", "zod"];
const UNNAMED: &str = "the logs do not say which release worked";

/// Nearly all of it comes from logs, and some of that from the server itself.
#[derive(Clone, Debug, Default)]
pub struct GoodRelease {
    /// A version, or an image's tag or digest, that the user has asked for.
    pub named: Option<String>,
    /// It may have come out after a date that the command holds to.
    pub may_be_newer: bool,
    /// `NAME@VERSION`, or an image's digest.
    pub build: Option<String>,
    /// What the server said of itself. It is given only where there is no build to go by.
    pub reported_version: Option<String>,
    /// Those that broke it, each as its name and the version that worked.
    pub dependencies: Vec<(String, String)>,
    /// All that were installed beside it, and a time by which they had been.
    pub packages: Vec<(String, String)>,
    pub installed_by: Option<Timestamp>,
    /// The logs begin with it, so it may have been installed long before that time.
    pub may_be_older: bool,
    /// Only those moved, and the server itself is still the same.
    pub is_still_running: bool,
    pub ecosystem: Option<Ecosystem>,
    /// For an image, its repository.
    pub program: Option<String>,
}

impl GoodRelease {
    /// Another release of the same package, with whatever it depends on today.
    pub fn other(&self, named: &str) -> Self {
        let (build, program) = (self.build.clone(), self.program.clone());
        Self { named: Some(named.into()), may_be_newer: true, build, program, ..Self::default() }
    }

    /// Those of its packages that a launcher can be asked for, without the server itself.
    pub fn holdable(&self) -> Vec<(String, String)> {
        let registry = self.ecosystem.and_then(Ecosystem::registry);
        let can_hold = |(name, version): &&(String, String)| {
            registry.is_some_and(|it| it.release(name, version).is_some())
                && self.packages.iter().filter(|other| other.0 == *name).count() == 1
                && self.package().is_none_or(|own| own.0 != name)
        };
        self.packages.iter().filter(can_hold).cloned().collect()
    }

    /// With each dependency held by its version. A date is less exact, since the logs may begin
    /// long after the installation.
    pub fn exactly(&self) -> Self {
        Self { dependencies: self.holdable(), installed_by: None, ..self.clone() }
    }

    fn package(&self) -> Option<(&str, &str)> {
        split_release(self.build.as_ref()?)
    }

    /// What is to follow the package's name, such as `==1.0.0`.
    pub(crate) fn version_of(&self, spec: Spec<'_>) -> Result<String, String> {
        let registry = from_registry(spec, "it")?.0;
        if let Some(version) = &self.named {
            let refusal = || format!("{version} is no exact version on {}", registry.name());
            return registry.exactly(version.trim_start_matches('v')).ok_or_else(refusal);
        }
        if self.ecosystem.is_some_and(|it| it.registry() != Some(registry)) {
            return Err(format!("the logs are of a server that is not from {}", registry.name()));
        }
        let version = match (self.package(), &self.build) {
            (Some((name, _)), _) if !spec.is(name) => {
                return Err(format!("the logs are of another package, {name}"));
            }
            (Some((_, version)), _) if version.contains('+') => {
                return Err(format!("what worked was not a release from {}", registry.name()));
            }
            (Some((_, version)), _) => version,
            (None, None) => self.reported_version.as_deref().ok_or(UNNAMED)?,
            (None, Some(_)) => return Err(UNNAMED.into()),
        };
        let refusal =
            || format!("what the logs give as its version is none on {}", registry.name());
        registry.exactly(version).ok_or_else(refusal)
    }

    pub(crate) fn digest_of(&self, image: &str) -> Result<&str, String> {
        let digest = self.build.as_deref().filter(|it| command::is_digest(it));
        let digest = digest.ok_or("the logs have no digest for it")?;
        match self.program.as_deref().filter(|_| self.ecosystem == Some(Ecosystem::Oci)) {
            Some(own) if own == command::short_repository(image) => Ok(digest),
            Some(other) => Err(format!("the logs are of another image, {other}")),
            None => Err(format!(
                "the logs do not show that the image that worked came from a registry. \
                 If this machine still has it, it is {digest}"
            )),
        }
    }

    /// What is to follow an image's repository.
    fn reference_of(&self, image: &str) -> Result<String, String> {
        match &self.named {
            Some(digest) if command::is_digest(digest) => Ok(format!("@{digest}")),
            Some(tag) if is_plain_name(tag) => Ok(format!(":{tag}")),
            Some(other) => Err(format!("{other} is no tag and no digest")),
            None => Ok(format!("@{}", self.digest_of(image)?)),
        }
    }

    /// The server's own command, as it is to be. `has_dates` is whether uv can install as of a date.
    pub(super) fn command(&self, own: &[&str], has_dates: bool) -> Result<Vec<String>, String> {
        let is_missing = |(name, _): &(String, String)| {
            self.may_be_older
                && SDKS.contains(&&**name)
                && self.dependencies.iter().all(|it| it.0 != *name)
        };
        let mut with_sdks = self.clone();
        with_sdks.dependencies.extend(self.holdable().into_iter().filter(is_missing));
        with_sdks.edited(own, has_dates).or_else(|_| self.edited(own, has_dates))
    }

    fn edited(&self, own: &[&str], has_dates: bool) -> Result<Vec<String>, String> {
        let own = &if self.may_be_newer { without_date(own) } else { own.to_vec() };
        let launch = Launch::parse(own).ok_or("its command names no package or image")?;
        if launch.is_bridge() {
            let is_local = launch.bridged().is_some_and(|upstream| upstream.is_loopback());
            return Err(if is_local { STARTED_ELSEWHERE } else { HOSTED }.into());
        }
        let edits = match (launch.target, launch.fetches.last()) {
            (Target::Image { name, .. }, _) => {
                let tag = &name[command::repository(name).len()..];
                let replaced = vec![(tag, self.reference_of(name)?)];
                Edits { replaced, added: None }
            }
            (Target::Container(_), _) => return Err("its image is named elsewhere".into()),
            (Target::Package { spec, .. }, None) => {
                return Err(from_registry(spec, "it").err().unwrap_or_default());
            }
            (Target::Package { .. }, Some(fetch)) => {
                let mut edits = self.of_package(fetch)?;
                let is_a_word = |place: &&str| {
                    place_of(place, own).is_ok_and(|(at, it)| it.len() == own[at].len())
                };
                let flags = self.as_installed(fetch, has_dates);
                if let Some(place) =
                    fetch.end_of_flags.filter(|it| is_a_word(it) && !flags.is_empty())
                {
                    edits.added.get_or_insert((Vec::new(), place)).0.splice(..0, flags);
                }
                edits
            }
            (_, Some(fetch)) if fetch.packages.is_empty() => self.of_project(fetch)?,
            _ => return Err(NOT_FETCHED.into()),
        };
        match launch.doubt {
            Some(doubt) => Err(format!("its command may have been misread: {doubt}")),
            None => edits.applied_to(own),
        }
    }

    fn of_package<'a>(&self, fetch: &Fetch<'a>) -> Result<Edits<'a>, String> {
        let built =
            fetch.packages.iter().find(|spec| self.package().is_some_and(|own| spec.is(own.0)));
        let spec = built.copied().or(fetch.sole_package());
        let spec =
            spec.ok_or("it fetches several packages, and the logs do not say which is the server")?;
        // npx would have to be given the source a second time, with -p.
        let can_hold_beside = fetch.registry == Registry::Pypi || fetch.program.is_some();
        if matches!(spec.source, Source::Git | Source::Path)
            && self.is_still_running
            && can_hold_beside
        {
            return Some(self.holding(fetch)?)
                .filter(|edits| !edits.is_empty())
                .ok_or(UNNAMED.into());
        }
        let (wanted, version) = (from_registry(spec, "it")?.1, self.version_of(spec)?);
        let mut edits = self.holding(fetch)?;
        match &mut edits.added {
            // Beside other packages, npx has to be told which program to run.
            Some((added, _)) if fetch.registry == Registry::Npm && fetch.program.is_none() => {
                let program = self.program.clone().filter(|it| is_plain_name(it));
                added.extend(Installer::Npx.server_from(&format!("{}{version}", spec.name())));
                let program = program.ok_or("the logs do not say which program it installs")?;
                edits.replaced.push((spec.text, program));
            }
            _ => edits.replaced.push((wanted, version)),
        }
        Ok(edits)
    }

    /// The flags that keep all of its dependencies as they were. Not every launcher has any.
    fn as_installed(&self, fetch: &Fetch<'_>, has_dates: bool) -> Vec<String> {
        let is_from_registry = |it: &Spec<'_>| matches!(it.source, Source::Registry { .. });
        let can_hold = !fetch.is_locked && fetch.packages.iter().all(is_from_registry);
        let Some(time) = self.installed_by.filter(|_| can_hold) else { return Vec::new() };
        let is_held = |name: &str| {
            fetch.packages.iter().any(|it| it.is(name))
                || fetch.beside.iter().any(|it| it.is(name) && it.exact_version().is_some())
                || self.dependencies.iter().any(|(own, _)| own == name)
        };
        match Installer::named(&fetch.launcher) {
            Some(Installer::Uvx) if !has_dates => (self.packages.iter())
                .filter(|(name, _)| !is_held(name))
                .filter_map(|(name, version)| fetch.registry.release(name, version))
                .map(|release| Installer::Uvx.beside(&release).join("="))
                .collect(),
            installer => installer.map(|it| it.as_of(time)).into_iter().collect(),
        }
    }

    /// `uv run` fetches only what `--with` names, which may be the server or what it depends on.
    fn of_project<'a>(&self, fetch: &Fetch<'a>) -> Result<Edits<'a>, String> {
        let mut edits = self.holding(fetch)?;
        let is_server = |it: &&Spec<'_>| self.package().is_some_and(|own| it.is(own.0));
        for &spec in fetch.beside.iter().filter(is_server) {
            edits.replaced.push((from_registry(spec, "it")?.1, self.version_of(spec)?));
        }
        match edits.is_empty() {
            true if self.package().is_none() && !fetch.beside.is_empty() => Err(UNNAMED.into()),
            true => Err(NOT_FETCHED.into()),
            false => Ok(edits),
        }
    }

    /// Gives each dependency its version where the command names it, and adds the others.
    fn holding<'a>(&self, fetch: &Fetch<'a>) -> Result<Edits<'a>, String> {
        let (registry, mut edits, mut added) = (fetch.registry, Edits::default(), Vec::new());
        let is_server = |name: &str| {
            self.package().is_some_and(|own| registry.is_same_package(own.0, name))
                || fetch.sole_package().is_some_and(|it| it.is(name))
        };
        for (name, version) in self.dependencies.iter().filter(|it| !is_server(&it.0)) {
            let is_foreign = self.ecosystem.is_some_and(|it| it.registry() != Some(registry));
            let release =
                registry.release(name, version).filter(|_| !is_foreign).ok_or_else(|| {
                    format!(
                        "its dependency {name} broke it, and what worked was not from {}",
                        registry.name()
                    )
                })?;
            let is_it = |it: &&Spec<'_>| registry.is_same_package(it.name(), name);
            let named: Vec<_> = fetch.beside.iter().chain(&fetch.packages).filter(is_it).collect();
            for &&spec in &named {
                let wanted = from_registry(spec, &format!("its dependency {name}"))?.1;
                edits.replaced.push((wanted, release[name.len()..].to_owned()));
            }
            if named.is_empty() {
                added.push(release);
            }
        }
        if !added.is_empty() {
            let refusal = "its dependencies have to be held too, which only npx and uv can do";
            let (installer, place) =
                Installer::named(&fetch.launcher).zip(fetch.end_of_flags).ok_or(refusal)?;
            edits.added = Some((added.iter().flat_map(|it| installer.beside(it)).collect(), place));
        }
        Ok(edits)
    }
}

/// A length of time, as in `--exclude-newer "7 days"`, is a policy and stays.
fn without_date<'a>(own: &[&'a str]) -> Vec<&'a str> {
    let end = Launch::parse(own).map_or(0, |launch| launch.first_argument_in(own));
    let holds = |flag: &str, value: &str| {
        Installer::ALL.map(Installer::date_flag).contains(&flag)
            && Timestamp::parse(value).is_some()
    };
    let mut words = own.to_vec();
    if let Some(at) = own[..end].windows(2).position(|pair| holds(pair[0], pair[1])) {
        words.drain(at..at + 2);
    } else if let Some(at) = (own[..end].iter())
        .position(|word| word.split_once('=').is_some_and(|(flag, value)| holds(flag, value)))
    {
        words.remove(at);
    }
    words
}

/// The spec's registry and its `wanted`. `subject` begins the reason why it has none.
fn from_registry<'a>(spec: Spec<'a>, subject: &str) -> Result<(Registry, &'a str), String> {
    let reason = match spec.source {
        Source::Registry { registry, wanted, .. } => return Ok((registry, wanted)),
        Source::Git => {
            "comes from git, and not from a registry. Have it name the commit that worked"
        }
        Source::Path => "comes from a path, and not from a registry. Put back what worked, by hand",
        Source::Other => {
            "is not named as a release on npm, PyPI or NuGet. Name the one that worked, by hand"
        }
    };
    Err(format!("{subject} {reason}"))
}
