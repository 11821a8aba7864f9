//! Installations made by hand. The interop suite has real ones, from npx and uvx.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

/// Runs a launcher that dies with this on its stderr, as `npx` and `uvx` do when their server has.
fn crash(files: &Logs, launcher: &str, package: &str, stderr: &str) -> Logs {
    let program =
        files.write(&format!("bin/{launcher}"), "#!/bin/sh\ncat \"$0.stderr\" >&2 # uvx\nexit 1\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    files.write(&format!("bin/{launcher}.stderr"), stderr);
    let logs = Logs::new();
    run(mcpblame().arg("--log-dir").arg(&logs.path).arg("--").arg(program).arg(package), "");
    logs
}

fn npm_installation() -> Logs {
    let files = Logs::new();
    for (folder, manifest) in [
        (
            "notes",
            json!({"name": "notes", "version": "1.0.0", "bin": {"notes-mcp": "cli.js"}, "dependencies": {"sdk": "1", "absent": "1"}}),
        ),
        ("sdk", json!({"name": "sdk", "version": "1.2.0", "peerDependencies": {"zod": "*"}})),
        ("sdk/node_modules/zod", json!({"name": "zod", "version": "4.1.0"})),
        ("zod", json!({"name": "zod", "version": "3.0.0"})),
        ("unrelated", json!({"name": "unrelated", "version": "9.0.0"})),
    ] {
        files.write(&format!("my cache/node_modules/{folder}/package.json"), manifest.to_string());
    }
    files.write("my cache/node_modules/notes/cli.js", "");
    files
}

#[test]
fn a_node_server_that_dies_at_once_has_the_packages_that_it_would_load() {
    let files = npm_installation();
    let trace = format!(
        "Error: no\n    at load (file://{}/my cache/node_modules/sdk/index.js:1:1)",
        files.path.display()
    );
    let logs = crash(&files, "npx", "notes", &trace);
    assert_eq!(
        logs.pick("mcp_dependencies", "ecosystem program packages"),
        ["npm notes-mcp [sdk@1.2.0,zod@4.1.0]"]
    );
    let hash = &logs.pick("mcp_dependencies", "dependencies_hash")[0];
    assert_eq!(logs.sessions("build dependencies_hash"), [format!("notes@1.0.0 {hash}")]);
}

#[test]
fn a_python_server_that_dies_at_once_has_the_packages_of_its_environment() {
    let files = Logs::new();
    for name in ["mcp-2.4.1", "Mcp_Server_Time-2025.9.25"] {
        files.write(&format!("env/lib/python3.11/site-packages/{name}.dist-info/RECORD"), "");
    }
    let trace = format!(
        "  File \"{}/env/lib/python3.11/site-packages/mcp/x.py\", line 1\nImportError: no",
        files.path.display()
    );
    let logs = crash(&files, "uvx", "mcp-server-time", &trace);
    assert_eq!(
        logs.pick("mcp_dependencies", "ecosystem packages"),
        ["pypi [mcp-server-time@2025.9.25,mcp@2.4.1]"]
    );
    assert!(crash(&files, "uvx", "another-server", &trace).records("mcp_dependencies").is_empty());
}

#[test]
fn a_package_that_cannot_be_read_gives_no_dependencies() {
    let files = npm_installation();
    files.write("my cache/node_modules/sdk/node_modules/zod/package.json", "{ not JSON");
    let logs = crash(
        &files,
        "npx",
        "notes",
        &format!("at {}/my cache/node_modules/sdk/index.js", files.path.display()),
    );
    assert_eq!(logs.sessions("build dependencies_hash"), ["notes@1.0.0 -"]);
}

#[test]
fn a_dependency_that_came_from_no_registry_is_marked() {
    let files = npm_installation();
    let sdk = json!({"name": "sdk", "version": "1.2.0", "dependencies": {"zod": "acme/zod#fix"}});
    files.write("my cache/node_modules/sdk/package.json", sdk.to_string());
    let library = "env/lib/python3.11/site-packages";
    for (name, origin) in [
        ("notes-1.0", json!(null)),
        ("helper-2.0", json!({"vcs_info": {"commit_id": "9c".repeat(20)}})),
    ] {
        files.write(&format!("{library}/{name}.dist-info/direct_url.json"), origin.to_string());
    }
    for (launcher, place, packages) in [
        ("npx", "my cache/node_modules", "[sdk@1.2.0,zod@4.1.0+direct]"),
        ("uvx", library, "[helper@2.0+9c9c9c9c9c9c,notes@1.0]"),
    ] {
        let logs =
            crash(&files, launcher, "notes", &format!("at {}/{place}/x", files.path.display()));
        assert_eq!(logs.pick("mcp_dependencies", "packages"), [packages]);
    }
}
