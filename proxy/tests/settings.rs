use std::fs;

use crate::support::*;

fn with_config(logs: &Logs, content: impl AsRef<[u8]>) -> String {
    fs::write(logs.beside("m.toml"), content).unwrap();
    logs.beside("m.toml").display().to_string()
}

#[test]
#[cfg(unix)]
fn a_flag_beats_a_variable_which_beats_a_key() {
    let logs = Logs::new();
    let keys = "log_dir = 'logs'\nrun_id = 'key'\ntenant = 'key'\nlabels = { a = 'key', b = 'key' }\n[servers.crm]\nbuild = 4.10";
    let mut command = mcpblame();
    command
        .env("MCPBLAME_RUN_ID", "variable")
        .env("MCPBLAME_TENANT", "variable")
        .env("MCPBLAME_BUILD", "");
    command.args([
        "stdio",
        "--config",
        &with_config(&logs, keys),
        "--server",
        "crm",
        "--run-id",
        "flag",
        "--label",
        "b=x,y",
        "true",
    ]);
    assert_eq!(run(&mut command, "").stderr, "");
    assert_eq!(logs.sessions("run_id tenant build labels"), ["flag variable 4.10 {a:key,b:x,y}"]);
}

#[test]
fn one_file_holds_many_servers_and_reads_the_same_however_it_was_saved() {
    let upstreams = [Listener::new(), Listener::new()];
    let [crm, search] = upstreams.each_ref().map(Listener::address);
    let keys = format!(
        "log_dir = 'logs'\nlisten = 0\ntenant = 'é'\n[servers.crm]\nupstream = 'http://{crm}'\n\
         [servers.a-search]\nupstream = 'http://{search}'\nside = 'server'\n"
    );
    let windows = format!("\u{feff}{}", keys.replace('\n', "\r\n"));
    for saved in [
        keys.into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        let logs = Logs::new();
        let config = with_config(&logs, saved);
        let mut proxy = Proxy::spawn(logs, mcpblame().args(["http", "--config", &config]));
        for (address, upstream) in listening(&proxy.process, 2).into_iter().zip(&upstreams) {
            proxy.address = address;
            proxy.pass_unchanged(upstream, &post(&[], call(1)), &response("200 OK", &[], ok(1)));
        }
        proxy.stop();
        assert_eq!(proxy.logs.calls("server side tenant"), ["a-search server é", "crm client é"]);
    }
}

#[test]
#[cfg(unix)]
fn every_wrong_key_is_named_with_its_line_and_what_is_allowed_before_anything_starts() {
    let logs = Logs::new();
    let keys = "log_fromat = 'jsonl'\ncapture = 'some'\n\n[servers.crm]\nupstream = 'crm:80'\nmax_sessions = 0\ngrace = [1]\n";
    let config = with_config(&logs, keys);
    let ran = run(&mut wrapped(&logs, &["--config", &config], r#"touch "$0/started""#), "");
    assert_eq!(
        (ran.code(), logs.beside("started").exists(), logs.path.exists()),
        (2, false, false)
    );
    assert_eq!(run(mcpblame().args(["http", "--config", &config]), "").stderr, ran.stderr);
    assert_has(
        &ran.stderr,
        &[
            "m.toml, line 1: unknown key `log_fromat`. Did you mean `log_format`? The keys are: admin, allow_host,",
            "line 2: `capture`: \"some\" is not one of: none, errors, all",
            "line 5: `upstream`: the URL must start with http://",
            "line 6: `max_sessions`: expected a whole number above 0",
            "line 7: `grace`: expected one value",
        ],
    );
    let broken = with_config(&logs, "a = 1\n[servers.crm\n");
    assert_has(
        &run(mcpblame().args(["http", "--config", &broken]), "").stderr,
        &["line 2: not valid TOML"],
    );
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_way_out() {
    let (logs, taken) = (Logs::new(), Listener::new());
    let twice = with_config(
        &logs,
        "[servers.a]\nupstream = 'http://localhost:1'\n[servers.b]\nupstream = 'http://localhost:2'",
    );
    for (words, expected) in [
        (&["stdio", "--log-file", "-", "--", "true"][..], "carries the protocol"),
        (&["stdio", "--log-fromat", "x", "--", "true"], "--log-format"),
        (&["stdio", "--log-format", "csv", "--", "true"], "jsonl, parquet"),
        (&["stdio", "--label", "zone", "--", "true"], "KEY=VALUE"),
        (&["http"], "--upstream"),
        (&["http", "--upstream", "http://localhost:8808"], "forward to itself"),
        (
            &["http", "--upstream", "http://localhost:1", "--listen", &taken.address()],
            "cannot listen on",
        ),
        (&["http", "--config", &twice], "a and b both listen on"),
        (&["http", "--config", &twice, "--server", "c"], "It has: a, b"),
        (&["report", "--since", "last week"], "2026-03-02"),
    ] {
        let ran = run(mcpblame().env(HOME, &logs.path).args(words), "");
        assert_eq!((ran.code(), ran.stdout.len()), (2, 0), "{words:?}");
        assert_has(&ran.stderr, &[expected]);
    }
}

#[test]
fn a_wrong_variable_is_named() {
    let ran = run(mcpblame().env("MCPBLAME_CAPTURE", "some").args(["--", "true"]), "");
    assert_eq!(ran.code(), 2);
    assert_has(&ran.stderr, &["MCPBLAME_CAPTURE", "none, errors, all"]);
}

#[test]
#[cfg(unix)]
fn the_default_folder_depends_on_the_home_and_never_on_the_working_directory() {
    let logs = Logs::new();
    let wrapper = || {
        let mut command = mcpblame();
        command.current_dir("/").args(["--", "cat"]);
        command
    };
    let homeless = run(&mut wrapper(), "x\n");
    assert_eq!(
        (homeless.code(), homeless.text().as_str(), homeless.stderr.lines().count()),
        (0, "x\n", 1)
    );
    assert_has(&homeless.stderr, &["warning", "--log-dir"]);

    assert_eq!(run(wrapper().env(HOME, &logs.path), "").stderr, "");
    assert_eq!(logs.sessions("server"), ["cat"]);
    assert_has(
        &run(mcpblame().env(HOME, &logs.path).arg("report"), "").text(),
        &["cat: 0 of 1 session"],
    );
}
