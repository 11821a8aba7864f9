//! Finds this machine's paths in a command and in the arguments of calls, wherever in a text they stand.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcpblame_launch::command::Launch;
use mcpblame_launch::install::is_for_launcher;
use serde_json::Value;

use crate::Program;

/// What a path may stand between, in a flag, a URL, a list, a query or a shell's line.
#[rustfmt::skip]
const BOUNDS: [char; 23] = [
    ' ', '\t', '\n', '"', '\'', '`', '=', ':', ',', ';', '(', ')', '<', '>', '[', ']', '{', '}', '|', '&', '?', '#', '@',
];
/// They hold programs and devices, and none of the user's data.
#[rustfmt::skip]
const SYSTEM: [&str; 19] = [
    "/dev", "/proc", "/sys", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/snap", "/usr/bin", "/usr/lib",
    "/usr/share", "/usr/local/bin", "/usr/local/lib", "/Applications", "/System", "C:/Windows",
    "C:/Program Files", "C:/Program Files (x86)",
];
const MAX_PATH_BYTES: usize = 1024;

pub(super) struct Found {
    pub(super) at: usize,
    /// What it names. If that does not exist, the nearest folder above it that does.
    pub(super) path: PathBuf,
    pub(super) exists: bool,
}

/// A program needs what lies beside it, and a socket cannot be copied.
fn is_data(path: &Path) -> bool {
    #[cfg(unix)]
    let is_program = path.extension().is_none_or(|it| it == "sh")
        && path
            .metadata()
            .is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 != 0);
    #[cfg(not(unix))]
    let is_program = path.extension().is_some_and(|it| it == "exe");
    !SYSTEM.iter().any(|it| path.starts_with(it))
        && (path.is_dir() || (path.is_file() && !is_program))
}

/// A path may hold a space or a comma, so the longest that exists is meant.
fn longest(text: &str, folder: &Path) -> Option<(PathBuf, bool)> {
    let text = mcpblame_record::text::prefix(text.lines().next()?, MAX_PATH_BYTES);
    let ends = [text.len()].into_iter().chain(text.rmatch_indices(BOUNDS).map(|it| it.0));
    let existing = |end: usize| {
        let path = folder.join(&text[..end]);
        let nearest = path.ancestors().find(|it| it.exists())?;
        Some((nearest.to_owned(), nearest == path)).filter(|_| nearest.parent().is_some())
    };
    ends.filter_map(existing).max_by_key(|(path, exists)| (path.as_os_str().len(), *exists))
}

/// `/v1/users` is no path of this machine, since nothing here begins like it.
pub(super) fn absolute_in(text: &str) -> impl Iterator<Item = Found> {
    let begins = |&(at, _): &(usize, char)| {
        let (before, rest) = text.split_at(at);
        let outside = before.trim_end_matches('/');
        let is_host = before.len() == outside.len() + 1 && outside.ends_with(':');
        let is_after_a_flag = matches!(outside.as_bytes(), [b'-', _] | [.., b' ', b'-', _]);
        (outside.is_empty() || outside.ends_with(BOUNDS) || is_after_a_flag)
            && Path::new(rest).is_absolute()
            && !(is_host || rest.starts_with("//"))
    };
    text.char_indices().filter(begins).filter_map(|(at, _)| {
        let (path, exists) = longest(&text[at..], Path::new(""))?;
        is_data(&path).then_some(Found { at, path, exists })
    })
}

/// A whole text, a flag's value or a URL's path that lies under the home folder or the working one.
pub(super) fn relative_in(text: &str, folder: &Path) -> Option<PathBuf> {
    let value = text.rsplit_once(":///").or(text.split_once('=')).map_or(text, |it| it.1);
    let path = match value.strip_prefix('~') {
        Some(below) => std::env::home_dir()?.join(below.trim_start_matches(['/', '\\'])),
        None if Path::new(value).is_absolute() || value.is_empty() => return None,
        None => folder.join(value),
    };
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    Some(plain).filter(|it| it.exists() && is_data(it))
}

pub(super) fn rewrite_texts(value: &mut Value, rewrite: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => items.iter_mut().for_each(|it| rewrite_texts(it, rewrite)),
        Value::Object(members) => {
            let rewritten = std::mem::take(members).into_iter().map(|(name, mut inner)| {
                rewrite_texts(&mut inner, rewrite);
                (if name.contains(['/', '\\']) { rewrite(&name) } else { name }, inner)
            });
            *members = rewritten.collect();
        }
        _ => {}
    }
}

/// Rewrites each part that can name the user's data. The server's own code stays where it is.
pub(super) fn rewrite_program(
    program: &Program,
    folder: &Path,
    rewrite: &mut impl FnMut(&str) -> String,
) -> Program {
    let words = program.words();
    let launch = Launch::parse(&words);
    let is_image = launch.as_ref().is_some_and(Launch::is_image);
    let first = launch.map_or(1, |it| it.first_argument_in(&words)).max(1);
    let word = |(at, word): (usize, &&str)| {
        let (flag, value) = word.split_at(word.find('=').map_or(0, |it| it + 1));
        let is_mount =
            |flag: &str| ["-v", "--volume", "--mount"].contains(&flag.trim_end_matches('='));
        let is_variable = !flag.is_empty() && !flag.starts_with('-');
        match at < first {
            true if is_image && is_mount(flag) => flag.to_owned() + &mount(value, rewrite),
            true if is_image && at > 0 && is_mount(words[at - 1]) => mount(word, rewrite),
            false if is_image => word.to_string(),
            false => rewrite(word),
            true if is_variable && !is_image && !is_for_launcher(&flag[..flag.len() - 1]) => {
                rewrite(word)
            }
            true if word.contains(['.', '/', '\\']) && folder.join(word).exists() => {
                folder.join(word).display().to_string()
            }
            true => word.to_string(),
        }
    };
    let command = words.iter().enumerate().map(word).map(OsString::from).collect();
    let variable = |(name, value): &(String, String)| {
        (
            name.clone(),
            if is_image || is_for_launcher(name) { value.clone() } else { rewrite(value) },
        )
    };
    Program { command, variables: program.variables.iter().map(variable).collect(), folder: None }
}

/// A named volume cannot be copied from outside its engine, so an empty one takes its place.
fn mount(text: &str, rewrite: &mut impl FnMut(&str) -> String) -> String {
    let is_path = |source: &str| source.contains(['/', '\\', '.']);
    if text.contains("type=") || text.contains("target=") || text.contains("dst=") {
        let parts = text.split(',').filter_map(|part| match part.split_once('=') {
            Some(("src" | "source", source)) => {
                is_path(source).then(|| format!("src={}", rewrite(source)))
            }
            _ => Some(part.to_owned()),
        });
        return parts.collect::<Vec<_>>().join(",");
    }
    // On Windows, the first colon is the drive's.
    let colon = text.match_indices(':').map(|it| it.0).find(|at| !cfg!(windows) || *at > 1);
    match colon.map(|at| (&text[..at], &text[at + 1..])) {
        Some((source, target)) if is_path(source) => format!("{}:{target}", rewrite(source)),
        Some((_, target)) => target.split(':').next().unwrap_or(target).to_owned(),
        None => text.to_owned(),
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_wherever_it_stands_and_a_url_is_none() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("my shop.db"), "").unwrap();
        let own = folder.path().to_str().unwrap();
        let found = |text: &str| {
            let told = |it: Found| format!("{} {}", it.path.display(), it.exists).replace(own, "D");
            absolute_in(&text.replace('D', own)).map(told).collect::<Vec<_>>()
        };
        for text in [
            "D/my shop.db",
            "--db=D/my shop.db",
            "-oD/my shop.db",
            "[D/my shop.db]",
            "sqlite:///D/my shop.db?mode=rw",
            "read('D/my shop.db') x",
        ] {
            assert_eq!(found(text), ["D/my shop.db true"], "{text}");
        }
        assert_eq!(found("cp D/new.md D"), ["D false", "D true"]);
        for text in
            ["https://example.comD", "http:/D", "/v1/users", "a/b", "/bin/sh", "/dev/null", "/"]
        {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn only_the_parts_that_name_data_are_rewritten() {
        let rewritten = |line: &str| {
            let program = Program::new(line.split(' ').map(OsString::from).collect());
            rewrite_program(&program, Path::new("/none"), &mut |it| format!("[{it}]"))
                .words()
                .join(" ")
        };
        assert_eq!(
            rewritten("env DB=/a PATH=/b npx -y crm /c"),
            "env [DB=/a] PATH=/b npx -y crm [/c]"
        );
        assert_eq!(
            rewritten(
                "docker run -i -v /a:/a:ro -v notes:/n --mount type=bind,src=/b,dst=/c crm /a"
            ),
            "docker run -i -v [/a]:/a:ro -v /n --mount type=bind,src=[/b],dst=/c crm /a"
        );
    }
}
