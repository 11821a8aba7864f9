//! The published reference is what the binary does.

use std::path::{Path, PathBuf};

use mcpblame_analyze::Verdict;
use mcpblame_record::*;
use serde_json::json;

use crate::support::*;

fn file(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_schema_and_the_field_table_are_the_ones_that_the_binary_prints() {
    assert!(
        file("docs/record.schema.json")
            == run(mcpblame().args(["schema", "--format", "json"]), "").text()
    );
    assert_has(&file("docs/reference/records.md"), &[&run(mcpblame().arg("schema"), "").text()]);
}

#[test]
fn every_word_that_a_record_can_hold_is_explained() {
    let page = file("docs/reference/records.md");
    let lists = [
        Event::WORDS,
        Outcome::WORDS,
        SessionOutcome::WORDS,
        ErrorClass::WORDS,
        Fault::WORDS,
        VersionSource::WORDS,
        EndReason::WORDS,
        NoticeKind::WORDS,
        GapReason::WORDS,
        Flag::WORDS,
    ];
    lists.concat().iter().for_each(|word| assert!(page.contains(&format!("`{word}`")), "{word}"));
}

#[test]
#[cfg(unix)]
fn the_commented_settings_file_has_every_key_and_each_is_accepted() {
    let sample = file("config/mcpblame.toml");
    let help = run(mcpblame().args(["http", "--help-all"]), "").text();
    for flag in
        help.lines().filter_map(|line| line.trim_start().strip_prefix("--")?.split_once(" <"))
    {
        let key = flag.0.replace('-', "_");
        assert!(
            ["config", "server"].contains(&&*key) || sample.contains(&format!("{key} = ")),
            "{key}"
        );
    }
    // Prose starts with "# ", and a setting that is switched off with "#" alone.
    let all_on = sample.lines().map(|line| {
        line.strip_prefix('#')
            .filter(|it| it.contains(" = ") && !it.starts_with(' '))
            .unwrap_or(line)
    });
    let logs = Logs::new();
    std::fs::write(logs.beside("all.toml"), all_on.collect::<Vec<_>>().join("\n")).unwrap();
    let mut command = mcpblame();
    command.env(HOME, &logs.path).arg("--config").arg(logs.beside("all.toml"));
    let ran = run(
        command.args([
            "--server",
            "crm",
            "--log-level",
            "warn",
            "--log-file",
            "/dev/null",
            "--",
            "true",
        ]),
        "",
    );
    assert_eq!((ran.code(), ran.stderr.as_str()), (0, ""));
}

#[test]
fn the_rules_that_the_manual_refers_to_are_printed() {
    let listed = |command| run(mcpblame().args([command, "--rules"]), "").text();
    assert_has(&listed("diff"), &["| `tool-removed` | breaking |", "| `fleet-split` | warning |"]);
    assert_has(&listed("diagnose"), &["| `crash-before-handshake` |", "| `dead-end-error` (a"]);
}

#[test]
fn each_key_of_a_diagnosis_is_explained() {
    let row = |n: usize| call_row(json!({"session_id": n, "tenant": n % 2, "failed": n % 2 == 1}));
    let logs = Logs::with("log.jsonl", (0..40).map(row).collect::<String>());
    let server = &logs.run("diagnose", &["--format", "json"]).json()["servers"][0];
    let keys = [server, &server["causes"][0]].map(|it| it.as_object().unwrap().keys());
    let page = file("docs/reference/diagnose.md");
    for word in keys.into_iter().flatten().map(String::as_str).chain(Verdict::WORDS) {
        assert!(page.contains(&format!("`{word}`")), "{word}");
    }
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    paths.filter(|it| it.extension().is_some_and(|it| it == "md")).collect()
}

/// As GitHub makes it of a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = [".", "docs", "docs/reference", "examples", "proxy/interop"];
    for page in folders.into_iter().flat_map(|it| pages_in(&root.join(it))) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|it| Some(it.split_once(')')?.0));
        for link in links.filter(|it| !it.starts_with("http")) {
            let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_heading = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|it| it.starts_with('#') && anchor(it) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{page:?}: {link}");
        }
    }
}
