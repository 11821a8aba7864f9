//! `try`, with a shell script for npx and npm. The interop suite has the real ones, and real clients.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::home::{Laptop, entry, servers_in};
use super::status::{LOG, session};
use crate::support::*;

/// A release is a file of shell code. It runs at the start, and may replace `search` or `tools`.
const NPX: &str = r#"#!/bin/sh
for data; do case $data in crm@*) version=${data#crm@};; esac; done
test -f "RIG/$version" || { echo "npm error code ETARGET" >&2; exit 1; }
reads='"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}'
tools='{"name":"search",'$reads'},{"name":"peek",'$reads'},{"name":"edit","inputSchema":{"type":"object"}}'
text() { printf '{"content":[{"type":"text","text":"%s"}],"isError":%s}' "$1" "${2:-false}"; }
search() { text "$(cat "$data/deals.txt") for Lopez\\nprocess $$"; }
. "RIG/$version"
while IFS= read -r line; do
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}';;
        *'"tools/list"'*) result='{"tools":['$tools']}';;
        *'"search"'*) result=$(search);;
        *'"tools/call"'*) path=${line#*'"path":"'}; echo edited >"${path%%'"'*}"; echo "$line" >>RIG/calls; result=$(text saved);;
        *) continue;;
    esac
    printf '%s,"jsonrpc":"2.0","result":%s}\n' "${line%%,*}" "$result"
done"#;
const NPM: &str = r#"#!/bin/sh
case $* in *latest) tail -n 1 RIG/all;; *versions) echo "[$(paste -s -d , RIG/all)]";; esac"#;
const FAILS: &str = "search() { text 'Error: the index of Lopez is locked' true; }";
const ALLOW: [&str; 2] = ["--allow", "edit"];

struct Rig(Laptop);

impl Rig {
    /// The user is pinned to 1.0.0, and has a transcript with a call of each tool.
    fn new() -> Self {
        let rig = Self::without_values();
        let (deals, outside) = (rig.path("data/deals.txt"), rig.path("outside.txt"));
        let calls = [
            ("search", json!({"query": "Lopez"}), false),
            ("edit", json!({"path": deals}), false),
            ("edit", json!({"path": outside}), false),
            ("edit", json!({"path": "refused"}), true),
        ];
        let lines = calls.iter().enumerate().flat_map(|(id, (tool, input, is_error))| {
            let id = id.to_string();
            [
                json!({"id": id, "name": format!("mcp__crm__{tool}"), "input": input}),
                json!({"tool_use_id": id, "is_error": is_error}),
            ]
        });
        let line = |block| {
            format!(
                "{}\n",
                json!({"timestamp": "2027-01-01T10:00:00Z", "message": {"content": [block]}})
            )
        };
        rig.0.0.write(".claude/projects/p/1.jsonl", lines.map(line).collect::<String>());
        rig
    }

    fn without_values() -> Self {
        let rig = Self(Laptop::new());
        for (name, text) in [("rig/npx", NPX), ("rig/npm", NPM)] {
            let path = rig.0.0.write(name, text.replace("RIG", &rig.path("rig")));
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        for name in ["data/deals.txt", "outside.txt", "tmp/.keep", ".crm-state"] {
            rig.0.0.write(name, "41 deals");
        }
        rig.configure("crm@1.0.0");
        rig.publish("1.0.0", "test ! -f \"$HOME/.migrated\" || exit 3");
        rig.0.0.write(LOG, [6, 5, 4].map(|it| session(it, "1.0.0", json!({}))).concat());
        rig
    }

    fn configure(&self, spec: &str) {
        let servers = json!({"crm": entry(&format!("{} {spec} {}", self.path("rig/npx"), self.path("data")))});
        self.0.0.write(".claude.json", json!({"mcpServers": servers}).to_string());
    }

    fn path(&self, name: &str) -> String {
        self.0.0.path.join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn publish(&self, version: &str, code: &str) {
        self.0.0.write(&format!("rig/{version}"), code);
        self.0.0.write("rig/all", format!("{}\"{version}\"\n", self.read("rig/all")));
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.0.command(BINARY, &["try", "crm", "--yes"]);
        command.args(flags).env("TMPDIR", self.path("tmp"));
        command
    }

    fn run(&self, flags: &[&str]) -> Ran {
        let ran = run(&mut self.command(flags), "");
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 1, "a scratch folder is left");
        ran
    }

    fn json(&self, flags: &[&str]) -> Value {
        self.run(&[flags, &["--format", "json"]].concat()).json()
    }
}

#[test]
fn a_broken_release_is_refused_and_a_fixed_one_is_taken() {
    let rig = Rig::new();
    rig.publish("1.1.0", FAILS);
    assert_has(&rig.0.run("try", &[]).text(), &["1.0.0, pinned  1.1.0", "`mcpblame try crm`"]);
    assert_has(&rig.0.run("try", &["crm"]).stderr, &["no terminal to ask on"]);
    let ran = rig.run(&[]);
    assert_has(
        &ran.text(),
        &[
            "This is no sandbox",
            "crm: 1.1.0 is worse than 1.0.0.",
            "search: It now fails (1 of 1 call).",
            r#"search {"query":"Lopez"}"#,
            "+ Error: the index of Lopez is locked",
            "15 of your 30 usual calls (50%)",
            "add `--allow edit`",
            "You stay on 1.0.0.",
        ],
    );
    let refused = rig.0.run("pin", &["crm", "1.1.0", "--yes"]);
    assert_eq!((ran.code(), refused.code()), (1, 1));
    assert_has(&refused.stderr, &["`try` has found 1.1.0 worse than 1.0.0, at search."]);

    rig.publish("1.2.0", "search() { text \"14 deals for Lopez\\\\nprocess $$\"; }");
    let ran = rig.run(&["--logs", &rig.path(LOG)]);
    assert_has(&ran.text(), &["has changed", "- 41 deals for Lopez", "+ 14 deals for Lopez"]);
    assert_has(&ran.text(), &[&format!("`mcpblame pin crm 1.2.0 --logs {}`", rig.path(LOG))]);
    assert_eq!(ran.code(), 1);

    rig.publish("1.3.0", "");
    assert_has(&rig.run(&[]).text(), &["1.3.0 is the same as 1.0.0", "`mcpblame pin crm 1.3.0`"]);
    assert_has(&rig.0.run("status", &[]).text(), &["`mcpblame pin crm 1.3.0` takes it."]);
    assert_has(&rig.read(".claude.json"), &["crm@1.0.0"]);
    assert_eq!(rig.run(&["--pin"]).code(), 0);
    let pinned = servers_in(&rig.path(".claude.json").into()).to_string();
    assert_has(&pinned, &["--before=", "crm@1.3.0"]);
    assert!(!rig.read(".local/state/mcpblame-wrap/trials.json").contains("Lopez"));
}

#[test]
fn the_users_files_stay_as_they_are_and_only_allowed_calls_are_made() {
    let rig = Rig::new();
    let ruin = r#"touch "$HOME/.migrated"; echo ruined | tee "$HOME/.crm-state" "$data/link" "$(cat "$data/x.conf")" >"$data/new""#;
    rig.publish("1.1.0", ruin);
    rig.0.0.write("data/x.conf", rig.path("outside.txt"));
    std::os::unix::fs::symlink(rig.path("outside.txt"), rig.path("data/link")).unwrap();
    assert_eq!(rig.json(&[])["verdict"], "same");
    assert_eq!(rig.read("rig/calls"), "");

    assert_eq!(rig.json(&ALLOW)["compared"], json!({"edit": 2, "search": 1}));
    assert_eq!(rig.json(&[])["compared"]["edit"], 2);
    assert!(!rig.read("rig/calls").contains("refused"));
    for name in ["data/deals.txt", "outside.txt", ".crm-state"] {
        assert_eq!(rig.read(name), "41 deals", "{name}");
    }
    assert_eq!(rig.read("data/new"), "");

    rig.0.0.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__crm__search"]}}"#);
    assert_eq!(rig.json(&["--disallow", "edit"])["verdict"], "untested");
    assert_has(&rig.run(&["--max-copy", "4096"]).stderr, &["raise --max-copy"]);
}

#[test]
fn a_tool_that_the_candidate_no_longer_marks_read_only_is_not_called() {
    let rig = Rig::new();
    let code = format!(
        r#"tools=$(echo "$tools" | sed s/true/false/g); search() {{ echo >>{}; }}"#,
        rig.path("rig/calls")
    );
    rig.publish("1.1.0", &code);
    assert_eq!(rig.json(&[])["untested"]["search"], "not_allowed");
    assert_eq!(rig.read("rig/calls"), "");
}

#[test]
fn with_no_values_the_tool_list_is_still_held_against_the_calls_and_the_rules() {
    let rig = Rig::without_values();
    rig.publish("1.1.0", "");
    let ran = rig.run(&[]);
    assert_has(&ran.text(), &["is untested", "for lack of values: edit and search", "--capture"]);
    assert_eq!(ran.code(), 3);

    rig.publish("1.2.0", r#"tools=$(echo "$tools" | sed s/peek/peek_all/)"#);
    assert_eq!(rig.json(&[])["verdict"], "untested");
    rig.0.0.write(".claude/settings.json", r#"{"permissions": {"deny": ["mcp__crm__peek"]}}"#);
    assert_has(&rig.run(&[]).text(), &["is worse", "line 1 names `peek`, which is gone"]);

    rig.publish("1.3.0", r#"tools=$(echo "$tools" | sed s/edit/change/)"#);
    let finding = &rig.json(&[])["findings"][0];
    assert_eq!(
        [&finding["rule"], &finding["tool"], &finding["calls"]],
        [&json!("tool-removed"), &json!("edit"), &json!(15)]
    );

    let plan = rig.0.0.write("plan.toml", "[[call]]\ntool = 'search'\n");
    assert_eq!(rig.json(&["1.1.0", "--plan", plan.to_str().unwrap()])["verdict"], "same");
}

#[test]
fn one_that_does_not_install_cannot_be_tried_and_one_that_dies_or_hangs_is_worse() {
    let rig = Rig::new();
    let ran = rig.run(&["9.0.0"]);
    assert_has(&ran.stderr, &["9.0.0 does not install", "ETARGET"]);
    assert_eq!(ran.code(), 2);

    rig.publish("1.1.0", "echo 'Cannot find module left-pad' >&2; exit 1");
    assert_has(&rig.run(&[]).text(), &["is worse", "It does not start", "left-pad"]);

    let pid = rig.path("rig/pid");
    rig.publish("1.2.0", &format!("search() {{ sleep 600 & echo $! >{pid}; wait; }}"));
    assert_eq!(rig.json(&["--timeout", "3s"])["findings"][0]["rule"], "no-reply");
    wait_until("it has ended", || !is_alive(rig.read("rig/pid").trim()));

    fs::remove_file(&pid).unwrap();
    let mut running = Running::start(&mut rig.command(&[]));
    wait_until("it hangs", || rig.read("rig/pid").ends_with('\n'));
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().code(), 2);
    wait_until("it has ended", || !is_alive(rig.read("rig/pid").trim()));
    assert_eq!(fs::read_dir(rig.path("tmp")).unwrap().count(), 1);
}

#[test]
fn bisect_finds_the_first_bad_release_and_skips_those_that_do_not_install() {
    let rig = Rig::new();
    for minor in 1..=8 {
        rig.publish(&format!("1.{minor}.0"), if minor < 4 { "" } else { FAILS });
    }
    fs::remove_file(rig.path("rig/1.6.0")).unwrap();
    assert_has(&rig.run(&["--bisect"]).text(), &["The first release that differs is 1.4.0.\n"]);
    fs::remove_file(rig.path("rig/1.4.0")).unwrap();
    let first = &rig.json(&["--bisect"])["first"];
    assert_eq!([&first["release"], &first["skipped"]], [&json!("1.5.0"), &json!(["1.4.0"])]);
}

#[test]
fn a_lead_is_settled_either_way() {
    for (code, wanted) in [
        ("", "All is well."),
        ("search() { text 'No matches found'; }", "`mcpblame pin crm` goes back to 1.0.0"),
    ] {
        let rig = Rig::new();
        rig.configure("crm");
        rig.publish("1.1.0", code);
        let found = |hours, version, items| {
            let rows = session(hours, version, json!({"tool": "search", "result_items": items}));
            rows.lines()
                .filter(|it| it.contains("result_items"))
                .map(|it| it.to_owned() + "\n")
                .collect::<String>()
        };
        let before = (4..9).map(|it| found(it, "1.0.0", 8)).collect::<String>();
        rig.0.0.write(
            LOG,
            before
                + found(3, "1.1.0", 0).split_inclusive('\n').take(1).collect::<String>().as_str(),
        );
        assert_has(&rig.0.run("status", &[]).text(), &["`mcpblame try crm 1.1.0` settles it"]);
        rig.run(&["1.1.0"]);
        assert_has(&rig.0.run("status", &[]).text(), &[wanted, "`try` has found 1.1.0"]);
        assert_eq!(rig.0.run("status", &["--hook"]).text().is_empty(), code.is_empty());
    }
}

#[test]
fn the_report_has_no_values_unless_they_are_asked_for() {
    let rig = Rig::new();
    rig.publish("1.1.0", FAILS);
    let report = rig.run(&["--format", "markdown"]).text();
    assert_has(
        &report,
        &[
            "## `crm`: 1.1.0 is worse than 1.0.0",
            "`search (query: string)`",
            "the index of <arg:query> is locked",
        ],
    );
    assert!(["Lopez", "deals", &rig.path("")].iter().all(|it| !report.contains(it)), "{report}");
    assert_has(&rig.run(&["--format", "markdown", "--values"]).text(), &["- 41 deals for Lopez"]);
}

#[test]
fn what_version_1_has_kept_still_holds() {
    let rig = Rig::new();
    rig.publish("1.1.0", "");
    rig.0
        .0
        .write(".local/state/mcpblame-wrap/trials.json", include_str!("../samples/trials-1.json"));
    assert_has(&rig.0.run("status", &[]).text(), &["`try` has found 1.1.0 worse than 1.0.0"]);
    assert_eq!(rig.json(&[])["compared"]["edit"], 2);
}
