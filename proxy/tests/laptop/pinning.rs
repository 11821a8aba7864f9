use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::home::{Laptop, YES, entry, servers_in};
use super::status::{LOG, broken_upgrade, session};
use crate::support::*;

#[test]
fn the_release_that_worked_is_written_into_every_client_and_can_be_undone() {
    let (laptop, cursor) = Laptop::with(
        ".cursor/mcp.json",
        json!({"crm": entry("npx -y crm@latest ."), "other": entry("npx other")}),
    );
    let codex = laptop
        .0
        .write(".codex/config.toml", "[mcp_servers.crm]\ncommand = 'npx'\nargs = ['crm'] # why\n");
    let opencode =
        laptop.0.write("project/opencode.json", r#"{"mcp":{"crm":{"command":["npx","crm@^1"]}}}"#);
    let contents = || [&cursor, &codex, &opencode].map(|it| fs::read_to_string(it).unwrap());
    let before = contents();
    laptop.0.write(LOG, broken_upgrade());
    laptop.run("wrap", &[&YES[..], &["../.cursor/mcp.json"]].concat());

    assert_has(&laptop.run("pin", &[]).stderr, &["no terminal to ask on"]);
    assert_has(
        &laptop.run("pin", &["--dry-run"]).text(),
        &["- npx -y crm@latest .", "+ npx -y crm@1.0.0 .", "Nothing was written."],
    );
    assert_has(&laptop.run("pin", &["--yes"]).text(), &["Pinned 3 servers in 3 files", "Backup: "]);
    assert!(contents().iter().all(|it| it.contains("\"crm@1.0.0\"")));
    assert_has(&laptop.run("status", &[]).text(), &["It is pinned to 1.0.0 now."]);
    assert_eq!(laptop.run("status", &["--hook"]).text(), "");
    let again = laptop.run("pin", &["crm", "--yes"]);
    assert!(again.code() == 0 && again.text().contains("already pinned"));

    laptop.run("unwrap", &["--yes"]);
    assert_has(&laptop.run("pin", &["crm", "--undo", "--yes"]).text(), &["Unpinned 3 servers"]);
    assert_eq!(contents(), before);
}

#[test]
fn the_dependency_that_broke_it_is_held_too() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("uvx crm -v")}));
    let installed = |hash: &str, mcp: &str| {
        let packages = ["crm@1.0.0".to_owned(), format!("mcp@{mcp}")];
        json!({"event": "mcp_dependencies", "server": "crm", "dependencies_hash": hash, "packages": packages, "ecosystem": "pypi"}).to_string() + "\n"
    };
    let beside = |rows: String, hash: &str| {
        rows.replace("\"transport\"", &format!("\"dependencies_hash\":\"{hash}\",\"transport\""))
    };
    let good = [4, 5, 6].map(|it| session(it, "1.0.0", json!({}))).concat();
    let bad = session(3, "1.0.0", json!({"failed": true, "error_message": "no attribute"}));
    laptop.0.write(
        LOG,
        [
            installed("d1:a", "1.9.0"),
            installed("d1:b", "2.0.0"),
            beside(good, "d1:a"),
            beside(bad, "d1:b"),
        ]
        .concat(),
    );
    assert_has(
        &laptop.run("status", &["--hook"]).text(),
        &["when its dependency mcp went from 1.9.0 to 2.0.0"],
    );
    laptop.run("pin", &["--yes"]);
    assert_eq!(undated(&path), "--exclude-newer= --with mcp==1.9.0 crm==1.0.0 -v");
}

/// The arguments of the entry `crm`, without the date of a flag.
fn undated(path: &PathBuf) -> String {
    let words: Vec<String> =
        serde_json::from_value(servers_in(path)["crm"]["args"].take()).unwrap();
    let words = words
        .iter()
        .map(|it| it.split_inclusive('=').next().filter(|_| it.ends_with('Z')).unwrap_or(it));
    Vec::from_iter(words).join(" ")
}

#[test]
fn a_pin_that_a_dependency_broke_is_a_new_trouble_and_a_second_pin_mends_it() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("uvx crm")}));
    let day = |hours: i64, version: &str, anyio: &str, error: Option<&str>| {
        let (hash, packages) = (
            format!("d1:{version}-{anyio}"),
            [format!("crm@{version}"), format!("anyio@{anyio}"), "mcp@1.2.0".into()],
        );
        let installed = json!({"event": "mcp_dependencies", "server": "crm", "dependencies_hash": hash, "packages": packages, "ecosystem": "pypi"});
        let changes = error.map_or(json!({}), |it| json!({"failed": true, "error_message": it}));
        let beside = format!("\"dependencies_hash\":\"{hash}\",\"transport\"");
        format!("{installed}\n")
            + &session(hours, version, changes).replace("\"transport\"", &beside)
    };
    let mut log = [9, 8, 7].map(|it| day(it, "1.0.0", "1.9.0", None)).concat();
    log += &day(6, "1.1.0", "1.9.0", Some("Internal error"));
    laptop.0.write(LOG, &log);
    laptop.run("pin", &["--yes"]);
    assert_eq!(undated(&path), "--exclude-newer= --with mcp==1.2.0 crm==1.0.0");
    assert_has(&laptop.run("status", &[]).text(), &["crm is pinned to 1.0.0 since"]);

    log += &(day(5, "1.0.0", "1.9.0", None) + &day(4, "1.0.0", "2.0.0", Some("no attribute")));
    laptop.0.write(LOG, &log);
    assert_has(
        &laptop.run("status", &["--hook"]).text(),
        &["when its dependency anyio went from 1.9.0 to 2.0.0", "`mcpblame pin crm` goes back"],
    );
    laptop.run("pin", &["--yes"]);
    assert_eq!(undated(&path), "--exclude-newer= --with anyio==1.9.0 --with mcp==1.2.0 crm==1.0.0");
    laptop.run("pin", &["crm", "--undo", "--yes"]);
    assert_eq!(servers_in(&path)["crm"], entry("uvx crm"));
}

#[test]
fn a_release_can_be_named_with_no_logs_and_only_a_version_is_taken() {
    let servers = json!({"crm": entry("npx crm@latest"), "box": entry("docker run -i acme/box")});
    let (laptop, path) = Laptop::with(".cursor/mcp.json", servers);
    for odd in ["latest", "^1", "1.0.0 evil", "npm:evil"] {
        assert_has(&laptop.run("pin", &["crm", odd, "--yes"]).text(), &["is no exact version"]);
    }
    laptop.run("pin", &["crm", "v0.9.2", "--yes"]);
    laptop.run("pin", &["box", "4.1", "--yes"]);
    let pinned = json!({"crm": entry("npx crm@0.9.2"), "box": entry("docker run -i acme/box:4.1")});
    assert_eq!(servers_in(&path), pinned);
}

#[test]
fn a_version_goes_only_to_the_registry_that_its_package_was_installed_from() {
    for (packages, wanted) in
        [(["crm@1.0.0"], "a server that is not from npm"), (["pip@25.0"], "+ npx crm@1.0.0")]
    {
        let (laptop, _) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("npx crm")}));
        let installed = json!({"event": "mcp_dependencies", "server": "crm", "dependencies_hash": "d1:a", "packages": packages, "ecosystem": "pypi"});
        let rows =
            broken_upgrade().replace("\"transport\"", r#""dependencies_hash":"d1:a","transport""#);
        laptop.0.write(LOG, format!("{installed}\n{rows}"));
        assert_has(&laptop.run("pin", &["crm", "--dry-run"]).text(), &[wanted]);
    }
}

#[test]
fn with_no_good_release_or_no_way_to_name_one_nothing_is_written() {
    let (laptop, path) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("node crm.js")}));
    let (before, pin) = (fs::read(&path).unwrap(), |name| laptop.run("pin", &[name, "--yes"]));
    assert_has(&pin("crn").stderr, &["Did you mean `crm`?"]);
    let (fine, failed) =
        (json!({"build": "crm@1.1.0"}), json!({"failed": true, "build": "crm@1.1.0"}));
    let refused = json!({"failed": true, "http_status": 401, "error_message": "401 Unauthorized"});
    let expired = [5, 6].map(|it| session(it, "0.9.0", json!({}))).concat()
        + &session(4, "1.0.0", json!({}))
        + &session(3, "1.0.0", json!({}))
        + &session(2, "1.0.0", refused.clone())
        + &session(1, "1.0.0", refused);
    for log in [String::new(), call_row(fine) + &call_rows(30, failed), expired] {
        laptop.0.write(LOG, log);
        assert!(
            pin("crm").code() == 2
                && pin("crm").stderr.contains("no release of crm that worked better is on record")
        );
    }
    laptop.0.write(LOG, broken_upgrade());
    assert!(pin("crm").code() == 1 && pin("crm").text().contains("does not fetch a release"));
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn a_pin_and_a_ledger_of_version_1_let_the_pin_be_undone_from_any_folder() {
    let servers = |line| json!({"notes": entry(line)});
    let (laptop, path) = Laptop::with("elsewhere/mcp.json", servers("npx -y notes-mcp"));
    // The stored files are named after the path, so a new pin makes their places.
    laptop.run("pin", &["notes", "1.0.0", "--yes", "--file", path.to_str().unwrap()]);
    let ledger = include_str!("../samples/ledger-1.json");
    let ledger = ledger.replace(r#""FILE""#, &json!(path).to_string());
    fs::write(&laptop.0.files(".ledger")[0], ledger).unwrap();
    fs::write(&laptop.0.files(".undo")[0], include_str!("../samples/pin-1.json")).unwrap();
    assert_eq!(laptop.run("pin", &["--undo", "--yes"]).code(), 0);
    assert_eq!(servers_in(&path), servers("npx -y notes-mcp@latest"));
}
