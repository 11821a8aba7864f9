//! The ways in which a trouble ends without a fix.

use serde_json::json;

use super::home::{Laptop, YES, entry};
use super::lapses::release;
use super::status::{LOG, broken_upgrade, session};
use crate::support::*;

fn state(laptop: &Laptop) -> String {
    let answer = laptop.run("status", &["--format", "json"]).json();
    answer["servers"][0]["state"].as_str().unwrap().into()
}

#[test]
fn what_is_accepted_is_usual_and_something_new_is_still_told() {
    let (laptop, _) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("npx crm")}));
    let empty = json!({"result_items": 0});
    let full = |hours| session(hours, "1.0.0", json!({"result_items": 8}));
    let past = (9..15).map(full).chain((5..9).map(|it| session(it, "1.1.0", empty.clone())));
    let past: String = past.collect();
    laptop.0.write(LOG, &past);
    assert_has(
        &laptop.run("status", &[]).text(),
        &["20 of 20 calls of edit found nothing", "`mcpblame accept crm`"],
    );
    assert_has(&laptop.run("accept", &["crn"]).stderr, &["Did you mean `crm`?"]);
    assert_has(&laptop.run("accept", &["crm", "--undo"]).stderr, &["nothing of crm has been"]);

    assert_eq!(laptop.run("accept", &["crm"]).code(), 0);
    assert_has(&laptop.run("status", &[]).text(), &["All is well.", "counts as usual"]);
    assert_eq!(laptop.run("status", &["--hook"]).text(), "");
    assert_eq!(laptop.run("diagnose", &["crm"]).code(), 0);

    let failing = json!({"failed": true, "error_message": "the index is locked"});
    laptop.0.write(LOG, past.clone() + &session(0, "1.2.0", failing));
    assert_eq!(state(&laptop), "regressed");

    laptop.0.write(LOG, past);
    laptop.run("accept", &["crm", "--undo"]);
    assert_eq!(state(&laptop), "regressed");
}

#[test]
fn a_rename_is_over_once_the_new_name_is_in_use() {
    let (laptop, _) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("npx crm")}));
    let (old, new) =
        (release("1.0.0", 9, &["search", "edit"]), release("1.1.0", 5, &["search", "edit_deal"]));
    let calling = |tool: &str| new.replace(r#""tool":"edit""#, &format!(r#""tool":"{tool}""#));
    laptop.0.write(LOG, old.clone() + &calling("search"));
    assert_eq!(state(&laptop), "regressed");
    laptop.0.write(LOG, old + &calling("edit_deal"));
    assert_eq!(state(&laptop), "steady");
}

#[test]
fn a_server_that_was_removed_or_switched_off_is_no_trouble() {
    let off = over(entry("npx crm"), json!({"disabled": true}));
    for servers in [json!({}), json!({"crm": off})] {
        let (laptop, _) = Laptop::with(".cursor/mcp.json", json!({"crm": entry("npx crm")}));
        laptop.run("wrap", &YES);
        laptop.0.write(LOG, broken_upgrade());
        assert_eq!(state(&laptop), "regressed");
        laptop.0.write(".cursor/mcp.json", json!({"mcpServers": servers}).to_string());
        let ran = laptop.run("status", &[]);
        assert_has(&ran.text(), &["No longer in your settings, or switched off: crm."]);
        assert_eq!((ran.code(), laptop.run("status", &["--hook"]).text()), (0, String::new()));
    }
}
