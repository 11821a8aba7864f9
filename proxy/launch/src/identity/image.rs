//! The image that a container engine runs, by what the engine itself says of it.

use mcpblame_observe::{Dependencies, Identity};
use mcpblame_record::{Ecosystem, text};

use super::ask::ask;
use super::process::Process;
use crate::command::{is_digest, short_repository};

pub(super) fn identity(image: &str, process: &Process) -> Option<Identity> {
    let (words, name) = (process.words(), short_repository(image));
    // What stands before `run` chooses the engine.
    let before = words.get(1..words.iter().position(|word| *word == "run")?)?;
    let engine = before.strip_suffix(&["container"]).unwrap_or(before);
    let as_id = |id: &str| {
        let id = format!("sha256:{}", id.trim_start_matches("sha256:"));
        is_digest(&id).then_some(Identity { build: Some(id), ..Identity::default() })
    };
    if let Some(given) = published(image, name).or_else(|| as_id(image)) {
        return Some(given);
    }
    let format = "{{.Id}}{{range .RepoDigests}} {{.}}{{end}}";
    let printed =
        ask(process, &[engine, &["image", "inspect", "--format", format, image]].concat())?;
    let mut references = printed.split_whitespace();
    let id = references.next()?;
    // An image that was built here has only its id, which no registry knows it by.
    references.find_map(|it| published(it, name)).or_else(|| as_id(id))
}

/// `reference` is `REPOSITORY@DIGEST`. Podman finds a short name in whichever registry has it.
fn published(reference: &str, name: &str) -> Option<Identity> {
    let (digest, own) = (reference.split_once('@')?.1, short_repository(reference));
    let in_registry = own.split_once('/').filter(|it| it.0.contains(['.', ':'])).map(|it| it.1);
    let is_it = (own == name || in_registry == Some(name)) && !own.starts_with("localhost/");
    let dependencies = Dependencies {
        ecosystem: Ecosystem::Oci,
        program: Some(text::name(name)),
        packages: vec![text::name(&format!("{name}@{digest}"))],
    };
    (is_it && is_digest(digest)).then(|| Identity {
        build: Some(digest.into()),
        dependencies: Some(dependencies),
        runtime: None,
    })
}
