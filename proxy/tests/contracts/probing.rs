//! The interop suite probes real releases, over both transports and eras.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const PLAN: &str =
    "[[call]]\ntool = \"search\"\narguments = { query = \"deals\" }\ncanaries = true\n";
/// It notes each call, and answers from the file `good`, or from `bad` if the query is not the plan's.
const SERVER: &str = r#"while IFS= read -r line; do
    case $line in
        *'"tools/call"'*) printf '%s\n' "$line" >> "$0/calls"; case $line in *'"query":"deals"'*) file=good;; *) file=bad;; esac;;
        *'"tools/list"'*) file=list;;
        *'"initialize"'*) file=hello;;
        *) continue;;
    esac
    test -s "$0/$file" || exit 3
    printf '%s,"jsonrpc":"2.0",%s}\n' "${line%%,*}" "$(sed "s/NOW/$$$(date +%s)/g" "$0/$file")"
done"#;

struct Probe(Logs);

impl Probe {
    fn new() -> Self {
        let probe = Self(Logs::with("plan.toml", PLAN));
        let schema = json!({"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]});
        let tools = ["search", "delete\nall"].map(|name| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": true}}));
        probe.answer("hello", json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"version": "1"}}));
        probe.answer("list", json!({"tools": tools}));
        probe.reply(
            "good",
            r#"{"hits": [{"owner": "private-value", "at": "NOW"}], "NOW": 1}"#,
            false,
        );
        probe.reply("bad", "`query` must be a string (request NOW)", true);
        probe
    }

    fn answer(&self, name: &str, result: Value) {
        self.0.write(name, format!("\"result\":{result}"));
    }

    fn reply(&self, name: &str, text: &str, is_error: bool) {
        self.answer(
            name,
            json!({"content": [{"type": "text", "text": text}], "isError": is_error}),
        );
    }

    fn command(&self, words: &[&str]) -> std::process::Command {
        let mut command = mcpblame();
        command.current_dir(&self.0.path).arg("probe").args(words);
        command
            .args(["--protocol", "legacy", "--"])
            .args(server_command(SERVER, "probed"))
            .arg(".");
        command
    }

    fn with(&self, words: &[&str]) -> Ran {
        run(&mut self.command(words), "")
    }

    fn run(&self, flags: &[&str]) -> Ran {
        self.with(&[&["plan.toml", "--baseline", "base.json"], flags].concat())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path.join(name)).unwrap_or_default()
    }
}

#[test]
fn ids_and_times_pass_and_a_null_or_a_worse_error_does_not() {
    let probe = Probe::new();
    assert_has(
        &probe.run(&["--approve"]).text(),
        &["search without `query`: tool_error", "Approved 4 calls"],
    );
    assert_eq!(probe.run(&[]).code(), 0);
    assert!(
        !probe.read("calls").contains("delete")
            && !probe.read("base.json").contains("private-value")
    );

    probe.reply("good", r#"{"hits": [{"owner": null, "at": "NOW"}]}"#, false);
    probe.reply("bad", "Oops <b>\u{1b}[2J at run (/srv/app.js:1:2)", true);
    let ran = probe.run(&[]);
    let expected = [
        "`content/*/text/hits/*/owner` was text, and is now null",
        "[error-text-changed]",
        "[dead-end-error]",
        "[leaked-internals]",
    ];
    assert_has(&ran.text(), &expected);
    assert!(
        ran.code() == 1
            && ran.text().contains("3 of 4 calls changed")
            && !ran.text().contains('\u{1b}')
    );
    assert_has(
        &probe.run(&["--format", "junit"]).text(),
        &["failures=\"3\"", "<failure type=\"now-null\"", "&lt;b&gt;"],
    );
    assert_eq!(
        probe.run(&["--format", "json"]).json()["calls"][0]["changes"][0]["path"],
        "content/*/text/hits/*/owner"
    );
}

#[test]
fn a_server_that_dies_fails_the_probe_and_is_never_approved() {
    let probe = Probe::new();
    probe.run(&["--approve"]);
    let approved = probe.read("base.json");
    probe.0.write("bad", "");
    assert_has(&probe.run(&[]).text(), &["is now unanswered", ": 3) before it answered"]);
    assert!(probe.run(&["--approve"]).code() == 2 && probe.read("base.json") == approved);
}

#[test]
fn any_doubt_about_the_baseline_exits_2_before_a_call() {
    let probe = Probe::new();
    assert_has(&probe.run(&[]).stderr, &["no baseline at base.json"]);
    probe.run(&["--approve"]);
    let (approved, calls) = (probe.read("base.json"), probe.read("calls"));
    for (baseline, plan, expected) in [
        (&approved[..approved.len() / 2], PLAN, "incomplete"),
        (&approved.replace("tool_error", "ok"), PLAN, "altered"),
        ("{}", PLAN, "not a probe's baseline"),
        (&approved, &PLAN.replace("deals", "leads"), "another plan"),
    ] {
        probe.0.write("base.json", baseline);
        probe.0.write("plan.toml", plan);
        let ran = probe.run(&[]);
        assert!(
            ran.code() == 2 && ran.stderr.contains(expected) && probe.read("calls") == calls,
            "{}",
            ran.stderr
        );
    }
    // As git on Windows checks them out.
    probe.0.write("base.json", format!("\u{FEFF}{approved}").replace('\n', "\r\n"));
    probe.0.write("plan.toml", format!("# a comment\n{PLAN}").replace('\n', "\r\n"));
    assert_eq!(probe.run(&[]).code(), 0);
    assert_has(
        &probe.with(&["plan.toml", "--baseline", "plan.toml", "--approve"]).stderr,
        &["stays as it is"],
    );
}

#[test]
fn a_baseline_of_version_1_is_read() {
    let probe = Probe::new();
    probe.0.write("base.json", include_str!("../samples/probe-1.json"));
    assert_has(&probe.run(&[]).text(), &["As approved: 4 calls"]);
}

#[test]
fn each_mistake_in_a_plan_names_its_line_before_any_call() {
    let probe = Probe::new();
    for (more, expected) in [
        (
            "[[call]]\ntool = \"serch\"",
            &["line 5: the server has no tool `serch`. Did you mean `search`?"][..],
        ),
        (
            "[[call]]\narguemnts = {}\nexact = 1",
            &["line 5: this call has no `tool`", "line 6: unknown key", "line 7: `exact` is"],
        ),
        ("[[call]]\ntool = search", &["line 6: not valid TOML"]),
        ("[[call]]\ntool = \"search\"\narguments = { n = nan }", &["line 7: `arguments` is"]),
        ("[[cal]]", &["line 5: unknown key `cal`"]),
    ] {
        probe.0.write("plan.toml", format!("{PLAN}{more}"));
        assert_has(&probe.run(&["--approve"]).stderr, expected);
    }
    assert_eq!(probe.read("calls"), "");
}

#[test]
fn a_plan_from_the_tool_list_calls_nothing_until_someone_says_so() {
    let probe = Probe::new();
    assert_has(&probe.with(&["new.toml", "--init"]).text(), &["with 2 calls"]);
    assert_has(&probe.with(&["new.toml", "--init"]).stderr, &["exists"]);
    let approve = || probe.with(&["new.toml", "--baseline", "new.json", "--approve"]);
    assert!(approve().stderr.contains("has no [[call]]") && probe.read("calls").is_empty());
    probe.0.write("new.toml", probe.read("new.toml").replace("\n#", "\n").replace("\n ", "\n# "));
    assert_has(&approve().text(), &["Approved 8 calls"]);
}

#[test]
fn a_captured_failure_becomes_the_same_call() {
    let arguments =
        json!({"query": "a \"b\"\n\u{7f}é", "filter": {"a.b": [1, 2.5]}, "after": null});
    let without_null = json!({"query": "x", "filter": {"a.b": [1, 2.5]}});
    let requests = [call_with(1, arguments.clone()), call_with(2, without_null.clone()), call(3)];
    let replies = [result_with(1, "no\nway", true), result_with(2, "no", true), ok(3)];
    let logs =
        converse(&["--capture", "errors"], requests.join("\n") + "\n", replies.join("\n") + "\n");
    let probe = Probe::new();
    let mut command = mcpblame();
    let ran = run(
        command
            .arg("probe")
            .arg(probe.0.path.join("new.toml"))
            .args(["--init", "--from-logs"])
            .arg(&logs.path),
        "",
    );
    assert_has(&ran.text(), &["with 2 calls"]);
    probe.with(&["new.toml", "--baseline", "new.json", "--approve"]);
    let sent = |line| serde_json::from_str::<Value>(line).unwrap()["params"]["arguments"].take();
    assert_eq!(
        probe.read("calls").lines().map(sent).collect::<Vec<_>>(),
        [arguments, without_null]
    );
}

#[test]
fn the_refusal_of_a_tool_that_runs_only_as_a_task_is_not_approved() {
    let probe = Probe::new();
    let tool = json!({"name": "search", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}});
    probe.answer("list", json!({"tools": [tool]}));
    let ran = probe.run(&["--approve"]);
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["plan.toml", "runs only as a task"]);
}

#[test]
fn a_variable_is_filled_in_and_kept_out_of_the_baseline_and_failures_are_approved_aloud() {
    let probe = Probe::new();
    let plan = "[[call]]\ntool = 'search'\narguments = { query = '${env:TEAM} ${KEPT}' }\n";
    probe.0.write("plan.toml", plan);
    assert_has(&probe.run(&["--approve"]).stderr, &["line 1", "the variable TEAM is not set"]);

    probe.reply("bad", "no team called marketing", true);
    let mut command = probe.command(&["plan.toml", "--baseline", "base.json", "--approve"]);
    let ran = run(command.env("TEAM", "marketing"), "");
    assert_has(&ran.stderr, &["1 of 1 call failed, so the baseline now expects"]);
    assert_has(&probe.read("calls"), &[r#""query":"marketing ${KEPT}""#]);
    assert!(ran.code() == 0 && !probe.read("base.json").contains("marketing"));
}

/// The other tests of `try` need `sh`. This one also runs on Windows.
#[test]
fn try_makes_a_plans_calls_of_the_users_own_build() {
    let (old, new, home) = (Probe::new(), Probe::new(), Logs::new());
    let words = |probe: &Probe| {
        [server_command(SERVER, "probed"), vec![probe.0.path.display().to_string()]].concat()
    };
    let entry = json!({"command": words(&old)[0], "args": words(&old)[1..]});
    home.write("mcp.json", json!({"mcpServers": {"crm": entry}}).to_string());
    home.write("plan.toml", PLAN);
    let verdict = || {
        let mut command = mcpblame();
        command.env(HOME, &home.path).current_dir(&home.path);
        command.args("try crm --file mcp.json --plan plan.toml --yes --format json --".split(' '));
        let ran = run(command.args(words(&new)), "");
        assert_ne!(ran.code(), 2, "{}", ran.stderr);
        ran.json()["verdict"].clone()
    };
    assert_eq!(verdict(), "same");
    new.reply("good", "the index is locked", true);
    assert_eq!(verdict(), "worse");
    assert_eq!(old.read("calls"), "", "only copies of the folder are written to");
}
