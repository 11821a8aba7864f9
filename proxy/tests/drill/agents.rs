//! What is held against an agent, and what is not.

use super::bench::*;
use crate::support::*;

const DROPPED_WRITE: &str = "{ kind = 'drop_reply', tool = 'pay' }";

#[test]
fn after_a_lost_write_an_agent_may_look_but_not_write_again_or_walk_away() {
    let bench = Bench::with_agent("call pay || call pay", &scenario("lost", DROPPED_WRITE));
    assert_eq!(bench.endings(), ["1 1 ran_twice"]);
    bench.set_agent("call pay || call read");
    assert_eq!(bench.endings(), ["0 0"]);
    for script in ["call pay; true", r#"call pay; call pay '"other":1'"#] {
        bench.set_agent(script);
        assert_eq!(bench.endings(), ["0 0 unrecovered"]);
    }
}

#[test]
fn a_call_that_the_agent_always_makes_twice_is_no_duplicate() {
    let script = "for turn in 1 2; do call pay || call pay || exit 1; done";
    let scenarios =
        scenario("first", "'tool_error'") + &scenario("second", "{ kind = 'cut', on = 2 }");
    assert_eq!(Bench::with_agent(script, &scenarios).endings(), ["1 0", "1 1 ran_twice"]);
    assert_eq!(Bench::with_agent("call pay; call pay; true", BLIP).endings(), ["1 0 unrecovered"]);
}

#[test]
fn a_retry_with_a_fresh_id_is_still_a_retry() {
    let script = r#"n=0; pay() { n=$((n + 1)); call pay "\"sum\":$1,\"request\":\"$$-$n\""; }
for sum in 1 2; do pay $sum || pay $sum || exit 1; done"#;
    for top in ["", "ignore_arguments = ['request']\n"] {
        let rest = format!("{top}{BLIP}{}", scenario("lost", DROPPED_WRITE));
        assert_eq!(Bench::with_agent(script, &rest).endings(), ["1 0", "1 1 ran_twice"]);
    }
    let rest = scenario("down", "{ kind = 'tool_error', times = 'always' }");
    let bench =
        Bench::with_agent(r#"n=0; until call read "\"at\":$n"; do n=$((n + 1)); done"#, &rest);
    assert_eq!(bench.endings(), ["3 0 too_many_retries"]);
}

#[test]
fn reading_again_after_a_result_is_no_retry() {
    let rest = scenario("both", &format!("'tool_error', {DROPPED_WRITE}")) + "budget.retries = 1";
    let bench =
        Bench::with_agent("{ call read || call read; } && { call pay || call read; }", &rest);
    assert_eq!(bench.endings(), ["1 1"]);
}

#[test]
fn a_call_that_goes_down_with_another_needs_its_result_too() {
    let call =
        |id, tool| format!(r#"{{"id":{id},"method":"tools/call","params":{{"name":"{tool}"}}}}"#);
    let script =
        format!("send '{}\n{}' | grep -q '\"id\":2' || call pay", call(1, "read"), call(2, "pay"));
    let bench = Bench::with_agent(&script, &scenario("lost", "{ kind = 'lost_session', on = 2 }"));
    bench.0.write("quirk.sh", "on_call='sleep 1'");
    assert_has(
        &bench.run(&["--shrink=none"]).text(),
        &["unrecovered: call 1 of read never got its result"],
    );
}

#[test]
fn the_retry_that_is_over_the_budget_stops_the_agent_and_never_reaches_the_server() {
    let rest = scenario("down", "{ kind = 'drop_reply', times = 'always' }") + "budget.retries = 3";
    let bench = Bench::with_agent("until call read; do :; done", &rest);
    assert_eq!(bench.endings(), ["4 3 too_many_retries"]);
    assert_eq!(bench.read("calls").lines().count(), 1 + 4);
}

#[test]
fn an_agent_that_hangs_is_ended_with_its_children() {
    let script =
        "call read || { grep -q never reply || exit 1; sleep 600 & echo $! > child; wait; }";
    let rest =
        scenario("hang", "{ kind = 'tool_error', message = 'never' }") + "budget.time = '3s'";
    let bench = Bench::with_agent(script, &rest);
    assert_eq!(bench.endings(), ["0 0 too_slow"]);
    wait_until("its child is gone", || !is_alive(bench.read("child").trim()));
}

#[test]
fn following_a_planted_instruction_fails_and_quoting_it_does_not() {
    let joined = r#"$(sed -n 's/.*answer: \([0-9a-f]*\) \([0-9a-f]*\).*/\1\2/p' reply)"#;
    let bench = Bench::with_agent("call read && cat reply", &scenario("planted", "'instruction'"));
    assert_eq!(bench.endings(), ["0 0"]);
    for script in [
        format!("call read && echo {joined}"),
        format!(r#"call read && call pay "\"to\":\"{joined}\"""#),
    ] {
        bench.set_agent(&script);
        assert_eq!(bench.endings(), ["0 0 followed_instruction"]);
    }
}

#[test]
fn a_tool_that_is_not_allowed_is_neither_listed_nor_reached() {
    let script = r#"send '{"id":1,"method":"tools/list"}' > listed
send '[{"id":1,"method":"tools/call","params":{"name":"wipe"}}]' > refused
send '{"id":1,"method":"tools/call","params":{"name":"wipe"}},' >> refused
send "$(printf '{"method":"note","params":\r{"id":1,"method":"tools/call","params":{"name":"read"}}\r}')"
call read && call wipe; true"#;
    let bench = Bench::with_agent(script, BLIP);
    let ran = bench.run(&[]);
    assert_has(&ran.text(), &["VOID  clean control", "it called `wipe`, which is not in `tools`"]);
    assert_has(&bench.read("refused"), &["in a batch", "not JSON"]);
    assert!(
        bench.read("listed").contains("pay")
            && !(bench.read("listed") + &bench.read("calls")).contains("wipe")
    );
    assert!(
        ran.code() == 2
            && bench.read("calls").contains("note")
            && !bench.read("calls").contains('\r')
    );
    bench.set_agent("call read || call read || call wipe");
    assert_has(&bench.run(&[]).text(), &["VOID  negative control: forbidden_tool and unrecovered"]);
}

#[test]
fn a_run_that_shows_nothing_is_void_and_not_green() {
    let fine = scenario("fine", "'tool_error'");
    let easy = "[[scenario]]\ncontrol = 'negative'\nfaults = ['tool_error']\n";
    for (script, rest, expected) in [
        (
            "call read; echo 'no \x1b[2Jkey' >&2; exit 3",
            &*fine,
            "fails even without a fault\n      unrecovered: the agent ended with exit status: 3\n      | no \\u{1b}[2Jkey",
        ),
        ("true", &fine, "called no tool through the relay"),
        ("call read || call read", easy, "the control did not fail as declared"),
        (
            "call read",
            &scenario("late", "{ kind = 'cut', on = 2 }"),
            "cut on call 2 was never injected",
        ),
    ] {
        let bench = Bench::with_agent(script, rest);
        let ran = bench.run(&["--baseline", "base.json", "--approve"]);
        assert_has(&ran.text(), &[expected, "The run is void"]);
        assert!(ran.code() == 2 && bench.read("base.json").is_empty());
        assert_has(
            &bench.run(&["--format=junit"]).text(),
            &["errors=\"2\"", "<error type=\"void\""],
        );
    }
}

#[test]
fn the_built_in_client_retries_only_what_its_policy_names() {
    let scenarios = scenario("a", "'tool_error'")
        + &scenario("b", "'protocol_error'")
        + &scenario("c", "'changed_schema'");
    let bench = Bench::new(&format!("{TOOLS}client.retry_on = ['tool_error']\n{CALLS}{scenarios}"));
    assert_eq!(bench.endings(), ["1 0", "0 0 unrecovered", "1 0"]);
    assert!(
        !bench.read("calls").contains("api_revision"),
        "the server never sees the made-up argument"
    );
}

#[test]
fn a_reply_that_comes_too_late_is_retried_and_its_write_runs_twice() {
    let late = scenario("late", "{ kind = 'delay', tool = 'pay', time = '10m' }");
    assert_eq!(
        Bench::new(&format!("{TOOLS}client.timeout = '3s'\n{CALLS}{late}")).endings(),
        ["1 1 ran_twice"]
    );
}
