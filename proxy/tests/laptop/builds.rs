//! The interop suite has real npx, uvx, Node and Python.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn script(logs: &Logs, name: &str, text: &str) -> String {
    let path = logs.write(name, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_str().unwrap().into()
}

fn build_of(command: &[&str]) -> String {
    let logs = Logs::new();
    let mut wrapper =
        Running::start(mcpblame().arg("--log-dir").arg(&logs.path).arg("--").args(command));
    // On a slow machine the first calls may come before the answer.
    for id in 0..3 {
        wrapper.make_calls(id..id + 1);
        logs.wait_for_calls(id + 1);
    }
    wrapper.close();
    let build = logs.calls("build").remove(2);
    assert_eq!(logs.sessions("build"), [build.as_str()]);
    build
}

#[test]
fn a_file_is_known_by_its_hash_through_any_launcher_and_a_shell_line_is_not_guessed_at() {
    let files = Logs::new();
    let (server, other) =
        (script(&files, "a", ANSWERING), script(&files, "b", &format!("{ANSWERING} ")));
    let mut crc = flate2::Crc::new();
    crc.update(&fs::read(&server).unwrap());
    let expected = format!("file:{:08x}", crc.sum());
    let launcher = script(&files, "launch", "\"$@\"; exit");
    assert_eq!(build_of(&[&server]), expected);
    assert_ne!(build_of(&[&other]), expected);
    assert_eq!(build_of(&["sh", "-c", ANSWERING]), "-");
    if cfg!(target_os = "linux") {
        assert_eq!(build_of(&[&launcher, "timeout", "60", &server]), expected);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_is_found_behind_its_launcher_however_it_holds_its_pipes() {
    let files = Logs::new();
    let moved = script(&files, "moved", &format!("exec 5<&0 0</dev/null; {{ {ANSWERING}; }} <&5"));
    let (plain, launch) =
        (script(&files, "plain", ANSWERING), script(&files, "launch", "\"$@\"; exit"));
    assert_eq!(build_of(&[&launch, &moved]), build_of(&[&moved]));
    // It gives its child a pipe of its own, as one that hides secrets in the output does.
    let op = script(
        &files,
        "op",
        "shift 2; mkfifo \"$0.in\"; exec 4<&0; (cat <&4 >\"$0.in\" &); \"$@\" 4<&- <\"$0.in\"; exit",
    );
    assert_eq!(build_of(&[&op, "run", "--", &plain]), build_of(&[&plain]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_leaves_at_the_first_reply_still_gets_the_build_behind_a_launcher() {
    let (files, logs) = (Logs::new(), Logs::new());
    let (server, launch) =
        (script(&files, "a", ANSWERING), script(&files, "launch", "\"$@\"; exit"));
    let mut command = mcpblame();
    command.arg("--log-dir").arg(&logs.path).args([
        "--",
        "sh",
        "-c",
        &format!("{launch} {server}"),
    ]);
    let mut wrapper = Running::start(&mut command);
    wrapper.make_calls(0..1);
    wrapper.close();
    assert_eq!(logs.sessions("build"), [build_of(&[&server])]);
}

#[test]
fn a_server_that_crashes_at_its_start_still_has_its_build() {
    let (files, logs) = (Logs::new(), Logs::new());
    run(
        mcpblame().arg("--log-dir").arg(&logs.path).args(["--", &script(&files, "a", "exit 3")]),
        "",
    );
    assert!(logs.sessions("exit_code build")[0].starts_with("3 file:"));
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_is_known_by_the_digest_that_its_engine_has() {
    // A shell under the engine's name runs the scripts `run` and `image` in place of its commands.
    let (files, [id, digest]) =
        (Logs::new(), ["1d", "9c"].map(|it| format!("sha256:{}", it.repeat(32))));
    files.write("run", ANSWERING);
    files.write(
        "image",
        format!(
            r#"case $4 in crm:4) echo {id} other@{id} my-crm@{id} host.example/crm@{digest};; own) echo {id};; docker.io/library/crm) echo {id} crm@{digest};; esac"#
        ),
    );
    fs::copy("/bin/sh", files.path.join("docker")).unwrap();
    let start = format!("cd '{}' && exec ./docker run -i \"$0\"", files.path.display());
    let builds = ["crm:4", "own", "missing", "docker.io/library/crm", &format!("x@{digest}")]
        .map(|image| build_of(&["sh", "-c", &start, image]));
    assert_eq!(builds, [&digest, &id, "-", &digest, &digest]);
}

#[test]
fn in_a_checkout_it_is_the_commit_with_a_mark_for_edited_code() {
    let files = Logs::with("tools.py", "one");
    let server = script(&files, "server", ANSWERING);
    let git = |line: &str| {
        let mut git = clean("git");
        git.args(["-c", "user.name=a", "-c", "user.email=a@example.com"]).args(line.split(' '));
        let ran = run(git.current_dir(&files.path), "");
        assert_eq!(ran.code(), 0, "{}", ran.stderr);
        ran.text()
    };
    let commit = || {
        git("add .");
        git("commit -m next");
        format!("git:{}", &git("rev-parse HEAD")[..12])
    };
    git("init");
    let first = commit();
    files.write("notes.db", "written by the server");
    assert_eq!(build_of(&[&server]), first);
    files.write("tools.py", "two");
    assert!(build_of(&[&server]).starts_with(&format!("{first}.dirty.")));
    assert_eq!(commit(), build_of(&[&server]));
}
