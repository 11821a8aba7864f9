//! Finds the server's command with `ps`, where there is no `/proc`. Pipes cannot be compared then, so
//! only known launchers are followed.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::command::{is_shell, program};

/// `ps` does not quote, so words are joined again where that makes the path of a file.
fn words(command: &str) -> Vec<String> {
    let (mut rest, mut words) = (&Vec::from_iter(command.split(' '))[..], Vec::new());
    while let Some(first) = rest.first() {
        let is_file = |count: &usize| {
            first.starts_with('/') && Path::new(&rest[..*count].join(" ")).is_file()
        };
        let (word, after) = rest.split_at((1..=rest.len()).find(is_file).unwrap_or(1));
        words.push(word.join(" "));
        rest = after;
    }
    words
}

fn leads_on(command: &[String]) -> bool {
    let name = program(&command[0]);
    ["npm", "npx", "pnpm", "uv", "uvx", "yarn"].contains(&&*name)
        || (is_shell(&name) && command.get(1).is_some_and(|it| it == "-c"))
}

/// `None` unless the child of `root` is a launcher.
pub(super) fn server_below(root: u32) -> Option<Vec<String>> {
    let mut ps = Command::new("/bin/ps");
    let ps = ps
        .args(["-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "command="])
        .stdout(Stdio::piped())
        .spawn()
        .ok()?;
    let (own, printed) = (ps.id(), ps.wait_with_output().ok()?.stdout);
    let printed = String::from_utf8_lossy(&printed);
    let child_of = |parent: u32| {
        let children = Vec::from_iter(printed.lines().filter_map(|line| {
            let (pid, rest) = line.trim().split_once(' ')?;
            let (of, command) = rest.trim_start().split_once(' ')?;
            let pid =
                pid.parse::<u32>().ok().filter(|it| *it != own && of.parse() == Ok(parent))?;
            Some((pid, words(command.trim_start())))
        }));
        let [only] = children.try_into().ok()?;
        Some(only)
    };
    let (mut pid, mut command) = child_of(root).filter(|it| leads_on(&it.1))?;
    while leads_on(&command) {
        (pid, command) = child_of(pid)?;
    }
    // Its folder is not known, so a relative path could name another file.
    command.get(1).is_none_or(|it| it.starts_with('/')).then_some(command)
}

#[test]
fn a_package_and_its_dependencies_are_found_behind_a_launcher_and_a_path_with_a_space() {
    use std::fs;
    use std::io::Read;

    let scratch = tempfile::tempdir().unwrap();
    let modules = scratch.path().join("Application Support/node_modules");
    for (name, wanted) in [("crm", r#"{"zod": "*"}"#), ("zod", "{}")] {
        fs::create_dir_all(modules.join(name)).unwrap();
        let manifest =
            format!(r#"{{"name": "{name}", "version": "1.0.0", "dependencies": {wanted}}}"#);
        fs::write(modules.join(name).join("package.json"), manifest).unwrap();
    }
    let (node, script) = (scratch.path().join("node"), modules.join("crm/index.js"));
    std::os::unix::fs::symlink("/bin/sh", &node).unwrap();
    fs::write(&script, "echo; read line").unwrap();
    let mut root = Command::new("sh");
    root.args(["-c", r#"sh -c '"$0" "$1"; true' "$0" "$1"; true"#]).args([&node, &script]);
    let mut root = root.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    root.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    let process = super::Process::as_given(server_below(root.id()).unwrap()).unwrap();
    let found = super::of_process(&process).unwrap();
    root.wait().unwrap();
    assert_eq!(found.build.as_deref(), Some("crm@1.0.0"));
    assert!(found.dependencies.unwrap().packages.contains(&"zod@1.0.0".into()));
}
