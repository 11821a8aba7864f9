//! How each registry spells a package and a version. Logs hold text that servers chose, so nothing
//! from them goes into a command unless it passes here.

use crate::Ecosystem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Registry {
    Npm,
    Pypi,
    Nuget,
}

impl Ecosystem {
    pub fn registry(self) -> Option<Registry> {
        match self {
            Self::Npm => Some(Registry::Npm),
            Self::Pypi => Some(Registry::Pypi),
            Self::Oci => None,
        }
    }
}

/// The name and the version of `NAME@VERSION`, as a build or a package is recorded. A scoped name has an `@` too.
pub fn split_release(release: &str) -> Option<(&str, &str)> {
    release.rsplit_once('@')
}

/// A build as `try` and `pin` name it: a version, or an image's digest.
pub fn version_in(build: &str) -> &str {
    split_release(build).map_or(build, |(_, version)| version)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}

/// npm takes whatever ends in one of these for a file.
pub fn is_archive(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    [".tar", ".tar.gz", ".tgz", ".whl", ".zip"].iter().any(|it| text.ends_with(it))
}

/// As a program, and each half of a scoped package, is named.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        && !is_archive(name)
}

impl Registry {
    pub fn name(self) -> &'static str {
        ["npm", "PyPI", "NuGet"][self as usize]
    }

    pub fn is_package(self, name: &str) -> bool {
        match name.strip_prefix('@').and_then(|it| it.split_once('/')) {
            Some((scope, name)) => self == Self::Npm && is_plain_name(scope) && is_plain_name(name),
            None => is_plain_name(name),
        }
    }

    /// Python spells one name in several ways.
    pub fn normalized(self, name: &str) -> String {
        match self {
            Self::Npm => name.to_owned(),
            Self::Pypi => name.to_lowercase().replace(['_', '.'], "-"),
            Self::Nuget => name.to_lowercase(),
        }
    }

    pub fn is_same_package(self, one: &str, other: &str) -> bool {
        self.normalized(one) == self.normalized(other)
    }

    /// One that it can serve: no range, no tag, and none with a `+`, which marks a local build.
    pub fn is_version(self, version: &str) -> bool {
        if self == Self::Pypi {
            return is_pep_440(version);
        }
        let (numbers, prerelease) = version.split_once('-').unwrap_or((version, "0"));
        let count = numbers.split('.').count();
        let is_label = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        (count == 3 || (count == 4 && self == Self::Nuget))
            && numbers
                .split('.')
                .all(|number| is_number(number) && (number == "0" || !number.starts_with('0')))
            && prerelease.split('.').all(is_label)
            && !is_archive(version)
    }

    pub fn operator(self) -> &'static str {
        if self == Self::Pypi { "==" } else { "@" }
    }

    /// What follows a package's name to ask for just this version.
    pub fn exactly(self, version: &str) -> Option<String> {
        self.is_version(version).then(|| format!("{}{version}", self.operator()))
    }

    pub fn release(self, name: &str, version: &str) -> Option<String> {
        self.exactly(version).filter(|_| self.is_package(name)).map(|it| format!("{name}{it}"))
    }
}

/// In its normal form, as in `1.2rc1.post2`.
fn is_pep_440(version: &str) -> bool {
    let mut rest = version;
    for marker in [".dev", ".post", "rc", "a", "b"] {
        if let Some((before, _)) = rest.rsplit_once(marker).filter(|it| is_number(it.1)) {
            rest = before;
        }
    }
    rest.split('.').all(is_number)
}
