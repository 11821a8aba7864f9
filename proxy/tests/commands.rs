//! The plumbing commands: copy, completions and man.

use crate::support::*;

#[test]
fn a_copy_of_the_executable_runs_and_can_be_made_again() {
    let logs = Logs::new();
    (0..2).for_each(|_| assert_eq!(logs.run("copy", &[]).code(), 0));
    let version = run(
        clean(
            logs.path.join(format!("mcpblame{}", std::env::consts::EXE_SUFFIX)).to_str().unwrap(),
        )
        .arg("--version"),
        "",
    );
    assert!(version.text().starts_with("mcpblame ") && logs.files("").len() == 1);
}

#[test]
fn completions_and_the_man_page_know_every_command() {
    for words in
        [&["completions", "bash"][..], &["completions", "zsh"], &["completions", "fish"], &["man"]]
    {
        assert_has(
            &run(mcpblame().args(words), "").text().replace("\\-", "-"),
            &["unwrap", "dry-run", "max-label-values"],
        );
    }
}

#[test]
fn the_drills_stdio_relay_is_offered_nowhere() {
    for words in [&["--help"][..], &["man"], &["completions", "bash"]] {
        let text = run(mcpblame().args(words), "").text().replace('\\', "");
        assert!(text.contains("drill") && !text.contains("drill-stdio"), "{words:?}");
    }
}
