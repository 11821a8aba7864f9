//! Every released exit code and JSON key is still there. The flags are pinned in `cli/released.rs`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::samples::Samples;

/// A name, the exit code, and the command. They run in this order, in one folder.
const CASES: &[(&str, i32, &str)] = &[
    ("demo", 0, "demo --log-dir demo --format json"),
    ("report", 1, "report demo server.sh --format json"),
    ("diagnose", 1, "diagnose demo --format json"),
    ("", 0, "demo data --log-dir data"),
    ("diagnose", 1, "diagnose data --format json"),
    ("diagnose", 1, "diagnose few-sessions.jsonl --until 2026-03-02T12:04:30Z --format json"),
    ("", 0, "report demo --server search"),
    ("", 0, "diagnose demo --server search"),
    ("sql", 0, "sql demo --format json"),
    ("tail", 0, "tail jsonl --no-follow --failed --until 2026-12-25T09:26:47.12Z --format json"),
    ("schema", 0, "schema --format json"),
    ("snapshot", 0, "snapshot -- sh server.sh 1"),
    ("snapshot-o", 0, "snapshot -o old.json --format json -- sh server.sh 1"),
    ("", 0, "snapshot -o new.json -- sh server.sh 2"),
    ("", 0, "diff old.json old.json"),
    ("diff", 1, "diff old.json new.json --logs demo --server crm --format json"),
    ("sarif", 1, "diff old.json new.json --format sarif"),
    ("", 0, "check old.json -- sh server.sh 1"),
    ("check", 1, "check old.json --samples 2 --format json -- sh server.sh 2"),
    ("", 0, "probe probe.toml --baseline probe.json -- sh server.sh 1"),
    ("probe", 1, "probe probe.toml --baseline probe.json --format json -- sh server.sh 2"),
    ("drill-plan", 0, "drill drill.toml --dry-run --format json -- sh server.sh 1"),
    ("drill", 1, "drill drill.toml --confirm 661e45eb83ca4b3d0147 --format json -- sh server.sh 1"),
    ("audit", 1, "audit wrapped.json --logs jsonl --format json"),
    ("wrap", 0, "wrap original.json --dry-run --format json"),
    ("unwrap", 0, "unwrap wrapped.json --dry-run --format json"),
    ("status", 1, "status demo --format json"),
    ("gate", 1, "gate demo --server crm --candidate 4.2.0 --format json"),
    ("", 3, "gate jsonl --candidate 4.2.0"),
    ("pin", 0, "pin notes 1.0.0 --file npx.json --dry-run --format json"),
    ("", 0, "accept crm demo"),
    ("compact", 0, "compact demo --format json"),
    ("", 0, "copy bin"),
    ("", 0, "completions bash"),
    ("", 0, "man"),
    ("", 7, "stdio -- sh server.sh exit"),
    ("", 127, "stdio -- ./absent"),
];
/// Commands that cannot run, and so exit with 2.
const MISTAKES: &str = "report gone, diagnose gone, sql absent, compact absent, tail gone, \
    snapshot -- ./absent, diff absent absent, check absent -- true, probe absent --baseline absent, \
    drill drill.toml -- true, audit absent, wrap absent, unwrap absent, ship absent s3://logs, \
    drain 127.0.0.1:1, copy server.sh, http, demo absent, absent, status gone, \
    gate demo --candidate absent, show absent demo, pin absent, import absent, watch -, \
    accept absent demo, try absent";

/// For each path to an object, its keys.
fn keys_in(value: &Value, path: String, found: &mut BTreeMap<String, BTreeSet<String>>) {
    for item in value.as_array().into_iter().flatten() {
        keys_in(item, format!("{path}[]"), found);
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        found.entry(path.clone()).or_default().insert(key.clone());
        keys_in(member, format!("{path}.{key}"), found);
    }
}

#[test]
fn every_command_keeps_its_exit_codes_and_its_json_keys() {
    let (samples, mut current) = (Samples::new(), BTreeMap::new());
    samples
        .0
        .write("npx.json", r#"{"mcpServers": {"notes": {"command": "npx", "args": ["notes"]}}}"#);
    for (name, code, line) in CASES {
        let ran = samples.run(line);
        assert_eq!(ran.code(), *code, "{line}: {}", ran.stderr);
        if !name.is_empty() {
            keys_in(&ran.json(), name.to_string(), &mut current);
        }
    }
    for line in MISTAKES.split(", ") {
        assert_eq!(samples.run(line).code(), 2, "{line}");
    }
    let listed = samples.read("json-keys.txt") + include_str!("../samples/json-keys.txt");
    for line in listed.lines() {
        let (path, keys) = line.split_once(' ').unwrap();
        let present = current.get(path).unwrap_or_else(|| panic!("{path} is gone"));
        let missing: Vec<_> = keys.split(' ').filter(|key| !present.contains(*key)).collect();
        assert!(missing.is_empty(), "{path} has lost {missing:?}");
    }
}
