//! All that happens before a tool is called.

use serde_json::json;

use super::bench::*;
use crate::support::*;

#[test]
fn nothing_starts_without_the_hash_of_this_campaign_and_this_server() {
    let campaign = format!("{TOOLS}{CALLS}{}", scenario("blip", "'tool_error'"));
    let bench = Bench::new(&campaign);
    let hash = bench.hash("drill.toml");
    let plan = run(&mut bench.command(&["drill.toml", "--dry-run"]), "").text();
    assert_has(
        &plan,
        &[
            "read (safe to repeat), pay",
            "pay {\"sum\":5}",
            "tool_error on call 1",
            "negative control",
            &hash,
        ],
    );

    bench.0.write("other.toml", campaign.replace("= 5", "= 500"));
    for mut command in [
        bench.command(&["drill.toml"]),
        bench.command(&["other.toml", "--confirm", &hash]),
        bench.bare(&["drill.toml", "--confirm", &hash, "--", "sh", "-c", &format!("{SERVER} ")]),
    ] {
        let ran = run(&mut command, "");
        assert!(ran.code() == 2 && ran.stderr.contains("--dry-run"), "{}", ran.stderr);
        assert!(!ran.stderr.contains(&hash) && !ran.stderr.contains(&bench.hash("other.toml")));
    }
    assert_eq!(bench.read("starts"), "");
    bench.0.write(
        "drill.toml",
        format!("\u{FEFF}# as Windows saves it\n{campaign}").replace('\n', "\r\n"),
    );
    assert_eq!(bench.hash("drill.toml"), hash);
}

#[test]
fn each_mistake_names_its_line_before_any_call() {
    let faulty = |faults| scenario("x", faults);
    for (more, expected) in [
        (
            faulty("'drop_replies'"),
            "line 10: this fault has no known `kind`. Did you mean `drop_reply`?",
        ),
        (faulty("'cut',\n{ kind = 'cut', size = 5 }"), "line 11: unknown key `size`"),
        (
            faulty("{ kind = 'cut', tool = 'wipe' }"),
            "line 10: `tool` is `wipe`, which is not in `tools`",
        ),
        (faulty("{ kind = 'cut', on = 0 }"), "line 10: `on` is a call's number from 1"),
        (faulty("{ kind = 'cut', on = 1, chance = 0.5 }"), "line 10: give `on` or `chance`"),
        (faulty("'http_status'"), "line 10: `http_status` needs a server that has a URL"),
        (faulty(""), "line 8: this scenario has no `faults`"),
        (faulty("'cut'") + "expect = 'ran_thrice'", "line 11: `expect` is pass, fail, or"),
        (faulty("'cut'") + "control = 'clean'", "line 8: the clean control has no faults"),
        (faulty("'cut'") + &faulty("'cut'"), "line 11: an earlier scenario is named `x`"),
        ("[[call]]\ntool = 'wipe'".into(), "line 9: `tool` is `wipe`"),
        ("[budget]\ntime = 'soon'".into(), "line 9: `time` is a time"),
        (
            "[agent]\ncommand = ['a', '{url}']".into(),
            "line 9: `command` is for the other transport",
        ),
        (faulty("{ kind = 'delay', time = 500 }"), "line 10: `time` is a time with its unit"),
        (String::new(), "line 1: a campaign needs a [[scenario]]"),
        ("[scenario]".into(), "line 8: each scenario is a table of its own"),
    ] {
        let bench = Bench::new(&format!("{TOOLS}{CALLS}{more}"));
        let ran = run(&mut bench.command(&["drill.toml", "--confirm", "x"]), "");
        assert_has(&ran.stderr, &[expected]);
        assert!(ran.code() == 2 && bench.read("starts").is_empty());
    }
    let bench =
        Bench::new(&format!("tools = [\n'read',\n'payy']\n[[call]]\ntool = 'read'\n{BLIP}"));
    assert_has(
        &bench.run(&[]).stderr,
        &["line 3: the server has no tool `payy`. Did you mean `pay`?"],
    );
    assert_eq!(bench.read("calls"), "");
}

#[test]
#[cfg(unix)]
fn an_mcp_json_gives_the_command_its_variables_and_its_folder_and_no_value_is_shown() {
    let bench = Bench::new(&format!("{TOOLS}{CALLS}arguments.password = 'call-key'\n{BLIP}"));
    bench.0.write("inner/server.sh", format!("echo \"$REGION $API_KEY\" > seen\n{SERVER}"));
    let env = json!({"REGION": "north-pole", "API_KEY": "${env:KEY}"});
    let crm = json!({"command": "sh", "args": ["server.sh"], "env": env, "cwd": "inner"});
    let web = json!({"url": "https://crm.example.com/k/path-key?t=query-key", "headers": {"X-Key": "header-key"}});
    bench.0.write("mcp.json", json!({"mcpServers": {"crm": crm, "web": web}}).to_string());
    let with = |key, flags: &[&str]| {
        let words =
            [&["drill.toml", "--mcp-config", "mcp.json", "--protocol=legacy"], flags].concat();
        run(bench.bare(&words).envs(Option::map(key, |it: &str| ("KEY", it.to_owned()))), "")
    };
    assert_has(
        &with(None, &["--dry-run"]).stderr,
        &["--server must name one of its servers: crm, web"],
    );
    assert_has(
        &with(None, &["--dry-run", "--server=crm"]).stderr,
        &["it uses ${env:KEY}, which is not set"],
    );
    let plans = ["crm", "web"]
        .map(|name| with(Some("first-key"), &["--dry-run", "--server", name]).text())
        .concat();
    assert_has(&plans, &["sh server.sh", "API_KEY, REGION", "https://crm.example.com/…", "x-key"]);
    assert!(!plans.replace("x-key", "").contains("-key") && !plans.contains("north"), "{plans}");

    let plan = with(Some("first-key"), &["--dry-run", "--server=crm", "--format=json"]).json();
    let ran =
        with(Some("rotated-key"), &["--server=crm", "--confirm", plan["hash"].as_str().unwrap()]);
    assert_eq!((ran.code(), &*bench.read("inner/seen")), (0, "north-pole rotated-key\n"));
    bench.0.write("mcp.json", bench.read("mcp.json").replace("north-pole", "production"));
    assert_ne!(
        with(Some("first-key"), &["--dry-run", "--server=crm", "--format=json"]).json()["hash"],
        plan["hash"]
    );
}
