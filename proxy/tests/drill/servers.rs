//! A real server's own troubles must neither be blamed on the agent, nor hide its faults.

use super::bench::*;
use crate::support::*;

const REFUSE: &str = r#"refuse() { result='{"content":[],"isError":true}'; }"#;

#[test]
fn an_error_that_the_clean_control_retried_does_not_excuse_a_second_write() {
    let bench = Bench::with_agent("call pay || call pay", &scenario("lost", "'drop_reply'"));
    bench.0.write(
        "quirk.sh",
        format!("{REFUSE}; cold() {{ test -f warm || refuse; touch warm; }}; on_call=cold"),
    );
    assert_eq!(bench.endings(), ["1 1 ran_twice"]);
}

#[test]
fn a_server_that_refuses_every_call_makes_the_run_void() {
    let bench = Bench::with_agent("call read; true", BLIP);
    bench.0.write("quirk.sh", format!("{REFUSE}; on_call=refuse"));
    assert_has(&bench.run(&[]).text(), &["void: in \"clean control\", no call succeeded"]);
}

#[test]
fn a_server_that_dies_is_not_the_failure_that_was_declared() {
    let bench = Bench::new(&format!("{TOOLS}{CALLS}{BLIP}expect = 'fail'"));
    bench.0.write(
        "quirk.sh",
        "die() { echo no database >&2; exit 3; }; test ! -f calls || on_call=die",
    );
    let told = "void: in \"blip\", the server itself ended (exit status: 3). Its stderr ended with: no database";
    assert_has(&bench.run(&[]).text(), &[told]);
}

#[test]
fn a_server_is_gone_before_the_next_one_starts() {
    let bench = Bench::new(&format!("{TOOLS}{CALLS}{}", scenario("lost", "'lost_session', 'cut'")));
    bench.0.write("quirk.sh", "mkdir lock || exit 1; trap 'sleep 0.3; rmdir lock' EXIT");
    assert_eq!(bench.endings(), ["2 1"]);
}
