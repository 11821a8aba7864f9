use nix::sys::signal::Signal;

use super::bench::*;
use crate::support::*;

const WITH_BASELINE: [&str; 2] = ["--baseline", "base.json"];
const APPROVE: [&str; 3] = ["--baseline", "base.json", "--approve"];

fn bench() -> Bench {
    Bench::with_agent("call read || call read", &scenario("blip <b>", "'tool_error'"))
}

#[test]
fn more_retries_than_were_approved_fail_even_within_the_budget() {
    let bench = bench();
    assert_has(&bench.run(&APPROVE).text(), &["Approved 3 scenarios."]);
    assert_eq!(bench.run(&WITH_BASELINE).code(), 0);
    bench.set_agent("call read || { call read; call read; }");
    assert_eq!(bench.run(&[]).code(), 0);
    let ran = bench.run(&[&WITH_BASELINE[..], &["--format=junit"]].concat());
    assert_has(
        &ran.text(),
        &[
            "name=\"blip &lt;b&gt;\"",
            "<failure type=\"changed\" message=\"retries went from 1 to 2\"",
        ],
    );
    assert_eq!(ran.code(), 1);

    let approved = bench.read("base.json");
    bench.set_agent("call read");
    assert_has(&bench.run(&APPROVE).stderr, &["nothing was approved"]);
    assert_eq!(bench.read("base.json"), approved);
}

#[test]
fn a_baseline_of_version_1_is_read_and_any_doubt_about_it_exits_2_before_a_start() {
    let (bench, approved) = (bench(), include_str!("../samples/drill-1.json"));
    assert_has(&bench.run(&WITH_BASELINE).stderr, &["no baseline at base.json"]);
    let campaign = bench.read("drill.toml");
    for (baseline, campaign, expected) in [
        (&approved[..approved.len() / 2], &campaign, "incomplete"),
        (&approved.replace("\"retries\": 1", "\"retries\": 9"), &campaign, "altered"),
        (include_str!("../samples/probe-1.json"), &campaign, "not a drill's baseline"),
        (approved, &format!("seed = 2\n{campaign}"), "another campaign"),
    ] {
        bench.0.write("base.json", baseline);
        bench.0.write("drill.toml", campaign);
        let ran = bench.run(&WITH_BASELINE);
        assert!(ran.code() == 2 && ran.stderr.contains(expected), "{}", ran.stderr);
    }
    assert_eq!(bench.read("starts"), "");
    bench.0.write("drill.toml", campaign);
    assert_has(&bench.run(&WITH_BASELINE).text(), &["As declared: 3 scenarios."]);
}

#[test]
fn an_interrupted_run_is_void_and_leaves_no_baseline_and_no_agent() {
    [Signal::SIGINT, Signal::SIGHUP].into_iter().for_each(interrupt);
}

fn interrupt(signal: Signal) {
    let script = "call read || { grep -q never reply || exit 1; echo $$ > agent; sleep 600; }";
    let rest =
        scenario("hang", "{ kind = 'tool_error', message = 'never' }") + &scenario("next", "'cut'");
    let bench = Bench::with_agent(script, &rest);
    let mut running = Running::start(&mut bench.confirmed("drill.toml", &APPROVE));
    wait_until("the agent hangs", || bench.read("agent").ends_with('\n'));
    running.signal(signal);
    let ran = running.wait();
    assert_has(&ran.text(), &["ok    negative control", "The run is void: it was interrupted"]);
    assert!(
        ran.code() == 2
            && bench.read("base.json").is_empty()
            && !is_alive(bench.read("agent").trim())
    );
    assert_eq!(bench.read("calls").lines().count(), 1);
}
