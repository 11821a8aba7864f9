//! What version 1 left on disk still means the same. Its logs are read in `store/reading.rs`.

use super::samples::Samples;
use crate::fleet::bucket::{Bucket, Mood};
use crate::support::*;

#[test]
#[cfg(unix)]
fn a_config_file_with_every_released_key_is_accepted() {
    let ran = Samples::new().run("--config config.toml --server crm -- true");
    assert_eq!((ran.code(), ran.stderr.as_str()), (0, ""));
}

#[test]
#[cfg(unix)]
fn wrapped_and_routed_entries_unwrap_to_their_first_bytes_and_the_backup_goes() {
    let samples = Samples::new();
    assert_eq!(samples.0.files(".original").len(), 1);
    assert_has(&samples.run("unwrap wrapped.json --yes").text(), &["Unwrapped 3 servers"]);
    assert_eq!(samples.read("wrapped.json"), samples.read("original.json"));
    assert!(samples.0.files(".original").is_empty());
}

#[test]
#[cfg(unix)]
fn a_new_tool_list_is_compared_with_the_one_in_the_contracts_state() {
    let samples = Samples::new();
    let requests =
        format!("{INITIALIZE}\n{}\n", r#"{"id":1,"jsonrpc":"2.0","method":"tools/list"}"#);
    let requests = requests.replace(r#""jsonrpc":"2.0","id":0"#, r#""id":0,"jsonrpc":"2.0""#);
    run(&mut samples.command("--server crm -- sh server.sh 2"), requests);
    let drifts = samples.0.pick("mcp_drift", "previous_hash severity message");
    assert_eq!(drifts.len(), 1);
    assert_has(&drifts[0], &["c1:2bc856a1f2386e72f77210da breaking", "`include_archived` is gone"]);
}

#[test]
#[cfg(unix)]
fn a_drift_in_the_check_history_is_not_posted_again() {
    let samples = Samples::new();
    // The history's folder is named after the baseline's path. Nothing listens on that port.
    let mut check =
        samples.command("check /dev/stdin --webhook http://127.0.0.1:1 -- sh server.sh 2");
    let ran = run(&mut check, samples.run("snapshot -- sh server.sh 1").stdout);
    assert_eq!((ran.code(), ran.stderr.as_str()), (1, ""));
    let [results] = &samples.0.files("results.log")[..] else { panic!("there is a new history") };
    assert_eq!(std::fs::read_to_string(results).unwrap().lines().count(), 2);
}

#[test]
fn a_spool_is_shipped_whole_with_the_journal_of_its_killed_writer() {
    let (samples, bucket) = (Samples::new(), Bucket::new(Mood::Well));
    let sealed = samples.0.files("556414823e5eed5a6de9-2.parquet").remove(0);
    let ran =
        run(samples.command("ship spool s3://logs --format json").envs(bucket.variables()), "");
    assert_eq!(ran.json()["shipped_files"], 5);
    assert_eq!(bucket.accounted(), (2, 0));
    let key = sealed.strip_prefix(samples.0.path.join("spool")).unwrap();
    assert!(bucket.state.objects.path.join("logs").join(key).exists());
}

#[test]
fn a_credential_has_the_same_tenant_hash_under_a_given_key_and_under_the_folders() {
    let credentials = [
        "Authorization: Bearer opaque-token-1",
        // Its claims are {"iss":"idp","sub":"ada"}.
        "Authorization: Bearer e30.eyJpc3MiOiJpZHAiLCJzdWIiOiJhZGEifQ.c2ln",
        "X-Api-Key: key-2",
    ];
    for flags in [&["--hash-key", "known-key"][..], &[]] {
        let stored_key = if flags.is_empty() { "known-key\n" } else { "another" };
        let (logs, upstream) = (Logs::with("hash.key", stored_key), Listener::new());
        let mut command = Proxy::command(&logs, &format!("http://{}", upstream.address()), flags);
        let mut proxy = Proxy::spawn(logs, &mut command);
        for header in credentials {
            proxy.pass_call(&upstream, &[header], 1);
        }
        proxy.stop();
        assert_eq!(
            proxy.logs.calls("tenant"),
            ["t1:28ee5293c68366b6", "t1:c8ac14e8de9716e6", "t1:353ca9b40fbe36e1"]
        );
    }
}

#[test]
fn the_log_folder_and_the_cache_follow_their_variables() {
    let samples = Samples::new();
    let report = run(samples.command("report").env("MCPBLAME_LOG_DIR", "jsonl"), "");
    assert_has(&report.text(), &["crm: 1 of 2 calls failed"]);
    let mut fetch = samples.command("report s3://logs");
    fetch.env("MCPBLAME_CACHE_DIR", "server.sh/cache").envs(Bucket::new(Mood::Well).variables());
    assert_has(&run(&mut fetch, "").stderr, &["cannot keep copies in", "server.sh"]);
}
