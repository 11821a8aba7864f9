//! A package as a command names it: where it comes from, and which version is asked for.

use mcpblame_record::registry::Registry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source<'a> {
    /// `wanted` is all that follows the name and any extras, such as `@latest`. Only that may change.
    Registry {
        registry: Registry,
        name: &'a str,
        wanted: &'a str,
    },
    Git,
    Path,
    /// A URL, another package under an alias, a list, or a registry that we do not know.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spec<'a> {
    pub text: &'a str,
    pub source: Source<'a>,
}

const GIT_PREFIXES: [&str; 7] =
    ["git+", "git:", "git@", "github:", "gitlab:", "bitbucket:", "gist:"];

pub(super) fn is_path(word: &str) -> bool {
    word.starts_with(['.', '/', '~']) || word.contains('\\') || word.get(1..3) == Some(":/")
}

impl<'a> Spec<'a> {
    pub fn new(registry: Option<Registry>, text: &'a str) -> Self {
        let end = text.char_indices().skip(1).find(|it| "@=<>~[! ;".contains(it.1));
        let (name, rest) = text.split_at(end.map_or(text.len(), |it| it.0));
        let extras = rest.starts_with('[').then(|| rest.find(']')).flatten();
        let wanted =
            &rest[extras.filter(|_| registry == Some(Registry::Pypi)).map_or(0, |it| it + 1)..];
        let location = wanted.trim_start().strip_prefix('@').map_or(text, str::trim_start);
        // To npm, `user/repo` is on GitHub.
        let is_shorthand = |it: &str| {
            registry == Some(Registry::Npm)
                && !it.starts_with('@')
                && !it.contains(':')
                && it.contains('/')
        };
        let is_git = |it: &str| GIT_PREFIXES.iter().any(|prefix| it.starts_with(prefix));
        let source = match registry {
            _ if is_path(text) || is_path(location) || location.starts_with("file:") => {
                Source::Path
            }
            _ if is_git(text) || is_git(location) || is_shorthand(location) => Source::Git,
            Some(registry) if registry.is_package(name) && is_range(registry, wanted) => {
                Source::Registry { registry, name, wanted }
            }
            _ => Source::Other,
        };
        Self { text, source }
    }

    /// `@scope/name` from `@scope/name@1.2`, `name[extra]==1.2` or `git+https://host/name.git@tag`.
    pub fn name(&self) -> &'a str {
        let text = match self.text.split_once("://") {
            Some((_, url)) => {
                url.split(['?', '#']).next().and_then(|it| it.rsplit('/').next()).unwrap_or(url)
            }
            None => self.text.trim_start_matches("npm:").trim_start_matches("jsr:"),
        };
        let end = text.char_indices().skip(1).find(|it| "@=<>~[! ".contains(it.1));
        text[..end.map_or(text.len(), |it| it.0)].trim_end_matches(".git")
    }

    /// Whether it is this package, from its registry.
    pub fn is(&self, package: &str) -> bool {
        matches!(self.source, Source::Registry { registry, name, .. } if registry.is_same_package(name, package))
    }

    /// The one version that it allows. To npm, `1.2` is a range.
    pub fn exact_version(&self) -> Option<&'a str> {
        let Source::Registry { registry, wanted, .. } = self.source else { return None };
        let version = wanted.trim_start().strip_prefix(['@', '='])?;
        Some(version.trim_start_matches(['=', 'v', ' '])).filter(|it| registry.is_version(it))
    }

    pub fn names_a_commit(&self) -> bool {
        let is_hash = |it: &str| it.len() >= 7 && it.bytes().all(|it| it.is_ascii_hexdigit());
        self.source == Source::Git && self.text.split(['@', '#']).skip(1).any(is_hash)
    }
}

/// Whether `wanted` asks for some versions of the package before it, and for nothing else.
fn is_range(registry: Registry, wanted: &str) -> bool {
    let is_made_of = |text: &str, more: &str| {
        text.chars().all(|letter| {
            letter.is_ascii_alphanumeric() || ".*+-<>=~ ".contains(letter) || more.contains(letter)
        })
    };
    let is_clause =
        |it: &str| it.trim_start().starts_with(['<', '>', '=', '~', '!']) && is_made_of(it, "!");
    match wanted.strip_prefix('@') {
        _ if wanted.is_empty() => true,
        Some(range) => is_made_of(range, "^|_") && !mcpblame_record::registry::is_archive(range),
        None => registry == Registry::Pypi && wanted.split(',').all(is_clause),
    }
}

/// An image's name without its tag or digest.
pub fn repository(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or(image);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |it| it.0)
}

/// The same, without what engines add to a name on Docker Hub or leave out of it.
pub fn short_repository(image: &str) -> &str {
    let prefixes = ["index.docker.io/", "docker.io/", "library/"];
    prefixes.iter().fold(repository(image), |name, it| name.strip_prefix(it).unwrap_or(name))
}

pub fn is_digest(text: &str) -> bool {
    let hash = text.strip_prefix("sha256:").unwrap_or_default();
    hash.len() == 64 && hash.bytes().all(|it| it.is_ascii_hexdigit())
}
