use super::bench::*;
use crate::support::*;

#[test]
fn a_storm_is_cut_down_to_the_one_fault_that_matters() {
    let faults = "{ kind = 'tool_error', on = 'every' }, { kind = 'protocol_error', on = 'every', after_run = true }";
    let bench = Bench::new(&format!("{TOOLS}{CALLS}{}", scenario("A storm!", faults)));
    let ran = bench.run(&[]);
    let kept = "protocol_error (after_run = true) on call 1 of pay";
    assert_has(
        &ran.text(),
        &["cut down to 1 fault in ", kept, "saved as drill.a-storm.min.toml, which failed again"],
    );
    let saved = run(
        &mut bench.confirmed("drill.a-storm.min.toml", &["--format=json", "--shrink=none"]),
        "",
    );
    assert_eq!(saved.json()["scenarios"][2]["faults"], serde_json::json!([kept]));
    assert_eq!((ran.code(), saved.code(), endings(&saved)), (1, 1, vec!["1 1 ran_twice".into()]));

    bench.0.write(
        "drill.toml",
        format!("budget.shrink_runs = 0\n{TOOLS}{CALLS}{}expect = 'fail'", scenario("x", faults)),
    );
    let ran = bench.run(&["--shrink=all", "--save-to=kept"]);
    assert_has(
        &ran.text(),
        &[
            "4 faults in 0 runs, which is all",
            "drill.negative-control.min.toml, which failed again",
        ],
    );
    assert_eq!(
        run(&mut bench.confirmed("kept/drill.negative-control.min.toml", &[]), "").code(),
        0
    );
}

#[test]
#[cfg(unix)]
fn no_file_is_replaced_and_one_that_cannot_be_saved_does_not_cost_the_report() {
    let bench = Bench::with_agent("call read", BLIP);
    bench.0.write("drill.blip.min.toml", "edited");
    for _ in 0..2 {
        assert_has(&bench.run(&[]).text(), &["saved as drill.blip-2.min.toml"]);
    }
    assert_eq!(run(&mut bench.confirmed("drill.blip-2.min.toml", &[]), "").code(), 1);
    assert_eq!(
        (bench.0.files(".min.toml").len(), &*bench.read("drill.blip.min.toml")),
        (2, "edited")
    );
    let ran = bench.run(&["--save-to=agent.sh", "--format=json"]);
    assert!(
        ran.json()["verdict"] == "failed" && ran.stderr.contains("no regression test was saved")
    );
}
