//! Each `sleep 300` outlasts the watchdog, so a wrapper that waits for one fails its test.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::Signal::*;

use crate::support::*;

#[test]
fn no_descendant_outlives_the_grace_period_even_if_it_ignores_term() {
    let logs = Logs::new();
    let script =
        r#"sleep 300 & echo $!; sh -c 'trap "" TERM; sleep 300 & echo $!; echo $$; wait' & wait"#;
    let mut wrapper = Running::start(&mut wrapped(&logs, &["--grace", "300ms"], script));
    let descendants = [(); 3].map(|()| wrapper.line());
    wrapper.signal(SIGTERM);
    assert_eq!(wrapper.wait().status.signal(), Some(SIGTERM as i32));
    wait_until("the descendants are gone", || !descendants.iter().any(|pid| is_alive(pid)));
    assert_eq!(logs.sessions("outcome end_reason"), ["ok client_closed"]);
}

#[test]
fn signals_reach_the_child() {
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGUSR1] {
        let logs = Logs::new();
        let script =
            format!("trap 'echo got it; exit 7' {}; echo ready; sleep 300 & wait", signal as i32);
        let mut wrapper = Running::start(&mut wrapped(&logs, &[], &script));
        wrapper.line();
        wrapper.signal(signal);
        let ran = wrapper.wait();
        assert_eq!((ran.code(), ran.text().as_str()), (7, "got it\n"), "{signal}");
    }
}

#[test]
fn when_the_wrapper_is_killed_the_child_sees_eof() {
    let logs = Logs::new();
    let mut wrapper = Running::start(&mut wrapped(
        &logs,
        &[],
        r#"trap "" TERM; echo ready; cat; touch "$0/eof""#,
    ));
    wrapper.line();
    wrapper.signal(SIGKILL);
    wait_until("the child has seen EOF", || logs.beside("eof").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn when_the_wrapper_is_killed_a_child_that_ignores_eof_gets_a_signal() {
    let logs = Logs::new();
    let mut wrapper = Running::start(&mut wrapped(&logs, &[], "echo $$; exec sleep 300"));
    let child = wrapper.line();
    wrapper.signal(SIGKILL);
    wait_until("the child is gone", || !is_alive(&child));
}

#[test]
fn after_eof_the_child_may_take_its_time_and_its_reply_arrives() {
    let logs = Logs::new();
    let script = format!(r#"cat > /dev/null; sleep 1; touch "$0/marker"; echo '{}'"#, ok(1));
    let ran = run(&mut wrapped(&logs, &[], &script), call(1) + "\n");
    assert_eq!((ran.code(), ran.text()), (0, ok(1) + "\n"));
    assert!(logs.beside("marker").exists());
    assert_eq!(logs.calls("outcome"), ["ok"]);
}

#[test]
fn a_child_that_dies_mid_call_ends_us_whoever_holds_the_pipes() {
    for grandchild in ["", "sleep 300 &", "while echo x; do sleep 0.01; done &"] {
        let logs = Logs::new();
        let mut wrapper =
            Running::start(&mut wrapped(&logs, &[], &format!("read line; {grandchild} exit 3")));
        wrapper.send(&call(1));
        assert_eq!(wrapper.wait().code(), 3);
        assert_eq!(
            logs.calls("outcome failed error_message"),
            ["unanswered true the server exited with status 3"]
        );
        assert_eq!(logs.sessions("outcome exit_code"), ["error 3"]);
    }
}

#[test]
fn a_call_has_its_record_though_a_flood_is_still_unread_when_the_child_dies() {
    for flood in ["yes | head -c 30000000;", "yes &"] {
        let logs = Logs::new();
        let mut wrapper =
            Running::start(&mut wrapped(&logs, &[], &format!("read line; {flood} exit 3")));
        wrapper.send(&call(1));
        assert_eq!(wrapper.wait().code(), 3);
        // Which one depends on how far the observer got.
        let outcomes = logs.calls("outcome");
        assert!(outcomes == ["unanswered"] || outcomes == ["unobserved"], "{outcomes:?}");
        assert_eq!(logs.sessions("outcome exit_code"), ["error 3"]);
    }
}

#[test]
fn death_by_a_signal_is_seen_as_that_signal_or_128_more() {
    for signal in [SIGKILL, SIGUSR2, SIGPIPE].map(|signal| signal as i32) {
        let logs = Logs::new();
        let status = run(&mut wrapped(&logs, &[], &format!("kill -{signal} $$")), "").status;
        assert!(status.signal() == Some(signal) || status.code() == Some(128 + signal), "{status}");
        assert_eq!(logs.sessions("exit_code"), [(128 + signal).to_string()]);
    }
}

#[test]
fn all_that_a_child_wrote_before_it_exited_reaches_a_slow_client() {
    let logs = Logs::new();
    let mut wrapper = Running::start(&mut wrapped(
        &logs,
        &[],
        r#"sleep 300 & head -c 100000 /dev/zero; touch "$0/done""#,
    ));
    wait_until("the child is done", || logs.beside("done").exists());
    // This is the slow client. The test passes however long the pause is.
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(wrapper.wait().stdout.len(), 100_000);
}

#[test]
fn a_closed_pipe_is_passed_on_in_both_directions() {
    let logs = Logs::new();
    let mut wrapper = Running::start(&mut wrapped(&logs, &[], "exec >&-; read line; exit 4"));
    assert_eq!(wrapper.line(), "");
    wrapper.send("still alive");
    assert_eq!(wrapper.wait().code(), 4);

    let mut wrapper =
        Running::start(&mut wrapped(&logs, &[], "trap '' PIPE; while echo x; do :; done; exit 5"));
    wrapper.stdout = None;
    assert_eq!(wrapper.wait().code(), 5);
}

#[test]
fn a_crash_before_the_handshake_leaves_a_session_with_its_stderr() {
    let logs = Logs::new();
    let ran = run(&mut wrapped(&logs, &[], "echo 'ImportError: no mcp.server' >&2; exit 1"), "");
    assert_eq!((ran.code(), ran.stderr.as_str()), (1, "ImportError: no mcp.server\n"));
    assert_eq!(
        logs.sessions("outcome exit_code stderr_tail"),
        ["error 1 ImportError: no mcp.server"]
    );
}

#[test]
fn eof_and_term_together_end_even_a_deaf_child_and_the_probe_is_recorded() {
    let logs = Logs::new();
    let refusal =
        r#"{"jsonrpc":"2.0","id":"p","error":{"code":-32601,"message":"Method not found"}}"#;
    let mut wrapper = Running::start(&mut wrapped(
        &logs,
        &[],
        &format!("trap '' TERM; read line; echo '{refusal}'; exec sleep 300"),
    ));
    wrapper.send(r#"{"jsonrpc":"2.0","id":"p","method":"server/discover"}"#);
    wrapper.line();
    wrapper.stdin = None;
    wrapper.signal(SIGTERM);
    wrapper.wait();
    assert_eq!(logs.sessions("outcome"), ["probe"]);
}

#[test]
fn the_child_gets_our_exact_environment_folder_and_arguments() {
    let logs = Logs::new();
    let short_form = || {
        let mut command = mcpblame();
        command
            .env("MCPBLAME_LOG_DIR", &logs.path)
            .env("HTTPS_PROXY", "http://p:1")
            .env("a-b", "c d");
        command.current_dir(logs.beside("")).arg("--");
        command
    };
    let mut variables: Vec<_> =
        run(short_form().arg("env"), "").text().lines().map(String::from).collect();
    variables
        .retain(|line| !["PATH=", "MCPBLAME_", "__CF"].iter().any(|name| line.starts_with(name)));
    assert_eq!(variables, ["HTTPS_PROXY=http://p:1", "a-b=c d"]);
    let printed =
        run(short_form().args(["printf", "[%s]", "", "a b", "--help", "--", "$HOME *"]), "");
    assert_eq!(printed.text(), "[][a b][--help][--][$HOME *]");
    let folder = run(short_form().args(["pwd", "-P"]), "").text();
    assert_eq!(folder.trim(), fs::canonicalize(logs.beside("")).unwrap().to_str().unwrap());
}

#[test]
fn a_missing_command_is_named_with_the_path_that_was_searched() {
    let logs = Logs::new();
    let mut command = mcpblame();
    command.env("PATH", "/nowhere").arg("--log-dir").arg(&logs.path).args([
        "--",
        "absent",
        "--api-key",
        "MARK",
    ]);
    let ran = run(&mut command, "");
    assert_eq!(ran.code(), 127);
    assert_eq!(ran.stderr, "mcpblame: error: cannot start absent: not found in PATH=/nowhere\n");
    assert_eq!(logs.sessions("server outcome end_reason"), ["absent error spawn_failed"]);
}
