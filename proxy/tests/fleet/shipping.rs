#[cfg(unix)]
use nix::sys::signal::Signal::SIGTERM;
use serde_json::json;

use super::bucket::{Bucket, Mood};
use crate::support::*;

const URL: &str = "s3://logs/eu";

fn sidecar(bucket: &Bucket, logs: Logs, flags: &[&str]) -> (Proxy, Listener) {
    let upstream = Listener::new();
    let flags = [&["--ship", URL, "--server", "../crm é"], &ADMIN[..], flags].concat();
    let mut command = Proxy::command(&logs, &format!("http://{}/", upstream.address()), &flags);
    (Proxy::spawn(logs, command.envs(bucket.variables())), upstream)
}

fn make_calls(proxy: &Proxy, upstream: &Listener, count: usize) {
    for id in 0..count {
        proxy.pass_call(upstream, &[], id);
    }
}

#[test]
fn at_sigterm_everything_is_sealed_and_shipped_under_plain_keys() {
    let bucket = Bucket::new(Mood::Well);
    let (mut proxy, upstream) = sidecar(&bucket, Logs::new(), &[]);
    make_calls(&proxy, &upstream, 3);
    assert!(!proxy.stop().stderr.contains("warning"));
    assert_eq!(bucket.accounted(), (3, 0));
    assert_eq!([".parquet", ".jsonl"].map(|it| proxy.logs.files(it).len()), [0, 0]);
    for file in bucket.state.objects.files(".parquet") {
        let key = file
            .strip_prefix(&bucket.state.objects.path)
            .unwrap()
            .to_str()
            .unwrap()
            .replace('\\', "/");
        assert!(
            key.starts_with("logs/eu/mcp_") && key.contains("/date=20") && !key.contains("crm"),
            "{key}"
        );
    }
}

#[test]
fn a_bucket_that_refuses_gives_one_warning_and_a_metric_and_gets_all_when_it_returns() {
    let bucket = Bucket::new(Mood::Refusing);
    let (mut proxy, upstream) = sidecar(&bucket, Logs::new(), &["--seal-after", "50ms"]);
    wait_until("it is noticed before any call", || {
        metric(&proxy.process, &["ship_failing"]) == 1.0
    });
    make_calls(&proxy, &upstream, 5);
    wait_until("it has failed again", || metric(&proxy.process, &["ship_failures"]) >= 3.0);
    assert!(
        metric(&proxy.process, &["backlog_files"]) > 0.0
            && metric(&proxy.process, &["backlog_bytes"]) > 0.0
    );
    bucket.set(Mood::Well);
    wait_until("all is shipped", || bucket.accounted() == (5, 0));
    let stderr = proxy.stop().stderr;
    assert_has(
        &stderr,
        &[
            "cannot ship to s3://logs/eu: 403 Forbidden: SignatureDoesNotMatch: Check your key. ",
            "works again",
        ],
    );
    assert!(stderr.matches("warning").count() == 1 && !stderr.contains("the-secret"), "{stderr}");
}

#[test]
fn a_silent_bucket_holds_up_neither_calls_nor_the_exit() {
    let bucket = Bucket::new(Mood::Silent);
    let (mut proxy, upstream) =
        sidecar(&bucket, Logs::new(), &["--seal-after", "10ms", "--grace", "1s"]);
    make_calls(&proxy, &upstream, 20);
    assert_has(&proxy.stop().stderr, &["not shipped"]);
    assert_eq!(proxy.logs.failed_of_calls(), (0, 20));
}

#[test]
fn after_lost_answers_and_a_sigkill_the_bucket_has_each_file_once() {
    let bucket = Bucket::new(Mood::Cutting);
    let (mut proxy, upstream) = sidecar(&bucket, Logs::new(), &["--max-file-bytes", "2KiB"]);
    make_calls(&proxy, &upstream, 30);
    wait_until("all are written", || {
        proxy.logs.run("report", &[]).code() != 2 && proxy.logs.failed_of_calls() == (0, 30)
    });
    wait_until("some have arrived", || !bucket.state.objects.files(".parquet").is_empty());
    proxy.process.kill();

    bucket.set(Mood::Well);
    let (mut next, _upstream) = sidecar(&bucket, proxy.logs, &[]);
    wait_until("the journal too is shipped, with no new call", || bucket.accounted() == (30, 0));
    next.stop();
    // Alone, each file's rows add up to the same: no reader had a repeat to drop.
    let calls_in = |file: &std::path::PathBuf| {
        run(mcpblame().args(["report", "--format", "json"]).arg(file), "").json()["servers"][0]["calls"].as_u64().unwrap()
    };
    let files = bucket.state.objects.files(".parquet");
    assert_eq!(
        files
            .iter()
            .filter(|it| it.to_string_lossy().contains("mcp_call"))
            .map(calls_in)
            .sum::<u64>(),
        30
    );
}

#[test]
fn what_the_cap_forces_out_of_the_spool_is_counted_in_a_gap_that_is_shipped() {
    let bucket = Bucket::new(Mood::Refusing);
    let flags = ["--max-log-bytes", "100KiB", "--max-file-bytes", "2KiB", "--grace", "1s"];
    let (mut proxy, upstream) = sidecar(&bucket, Logs::new(), &flags);
    make_calls(&proxy, &upstream, 100);
    let lost = || metric(&proxy.process, &["lost_records", "spool_full", "\"call\""]);
    wait_until("the loss is counted", || lost() > 0.0);
    assert_eq!(proxy.stop().stderr.matches("--max-log-bytes").count(), 1);
    // An upload that is given up may still arrive. So the bucket returns only once the cap is at rest.
    bucket.set(Mood::Well);
    let (mut next, _upstream) = sidecar(&bucket, proxy.logs, &[]);
    wait_until("the spool is empty", || next.logs.files(".parquet").is_empty());
    next.stop();
    let (kept, lost) = bucket.accounted();
    assert!(kept + lost == 100 && kept > 0 && lost > 0, "{kept} {lost}");
}

#[test]
fn wrong_settings_for_the_bucket_are_one_warning_and_traffic_goes_on() {
    let bucket = Bucket::new(Mood::Well);
    let cases = [
        ("logs/eu", ("X", ""), "expected s3://"),
        ("s3://logs/eu?token=the-secret", ("X", ""), "into the environment"),
        ("s3://id:a/the-secret@logs/eu", ("X", ""), "into the environment"),
        (URL, ("AWS_ENDPOINT_URL", "minio:9000"), "AWS_ENDPOINT_URL is not a URL"),
        (URL, ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"), "refused"),
        (URL, ("AWS_REGION", "eu west"), "AWS_REGION holds a space"),
        (URL, ("AWS_SECRET_ACCESS_KEY", ""), "Missing SecretAccessKey"),
    ];
    for (url, variable, expected) in cases {
        let upstream = Listener::new();
        let variables = [&bucket.variables()[..], &[variable]].concat();
        let logs = Logs::new();
        let mut command = Proxy::command(
            &logs,
            &format!("http://{}/", upstream.address()),
            &["--ship", url, "--admin", "0"],
        );
        let process = Running::start(command.envs(variables));
        wait_until("it is counted", || metric(&process, &["ship_failures"]) >= 2.0);
        let stderr = process.stderr();
        assert_has(&stderr, &[expected]);
        assert!(
            stderr.matches("warning").count() == 1 && !stderr.contains("the-secret"),
            "{stderr}"
        );
        let address = stderr.split_once("url=http://").unwrap().1.split('/').next().unwrap().into();
        make_calls(&Proxy { process, logs, address }, &upstream, 1);
    }
}

#[test]
fn shipping_never_takes_the_default_folder_or_a_log_that_is_not_parquet() {
    for (flags, expected) in
        [(&[][..], "--log-dir"), (&["--log-dir", "x", "--log-format", "jsonl"], "Parquet")]
    {
        let ran =
            run(mcpblame().args(["stdio", "--ship", URL]).args(flags).args(["--", "true"]), "");
        assert_eq!(ran.code(), 2);
        assert_has(&ran.stderr, &[expected]);
    }
}

#[test]
fn a_wrapper_ships_as_it_exits() {
    let (bucket, logs) = (Bucket::new(Mood::Well), Logs::new());
    let session = || {
        run(wrapped(&logs, &["--ship", URL], ANSWERING).envs(bucket.variables()), call(1) + "\n")
    };
    assert_eq!(session().stderr, "");
    // On a slow machine, it is the next one that ships the first one's.
    wait_until("a call is shipped", || {
        let is_shipped = bucket.accounted().0 > 0;
        if !is_shipped {
            assert_eq!(session().code(), 0);
        }
        is_shipped
    });
}

#[test]
#[cfg(unix)]
fn the_ship_command_takes_what_wrappers_leave_and_counts_it() {
    let (bucket, logs) = (Bucket::new(Mood::Well), Logs::new());
    let mut command = mcpblame();
    command.args(["ship", "--every", "50ms", "--admin", "0"]).envs(bucket.variables());
    let mut shipper =
        Running::start(command.env("MCPBLAME_LOG_DIR", &logs.path).env("MCPBLAME_SHIP", URL));
    run(&mut wrapped(&logs, &["--log-format", "parquet"], ANSWERING), call(1) + "\n");
    wait_until("it is counted", || metric(&shipper, &["mcpblame_calls_total"]) == 1.0);
    run(&mut wrapped(&logs, &[], ANSWERING), call(1) + "\n");
    shipper.signal(SIGTERM);
    assert_eq!((shipper.wait().code(), bucket.accounted()), (0, (2, 0)));
}

#[test]
fn a_bucket_that_refuses_the_ship_command_leaves_the_folder_as_it_was() {
    let bucket = Bucket::new(Mood::Refusing);
    let logs = Logs::with("crm-2026-03-02-1.jsonl", call_row(json!({})));
    let before = logs.files("");
    let ran = run(mcpblame().arg("ship").arg(&logs.path).arg(URL).envs(bucket.variables()), "");
    assert!(ran.code() == 2 && ran.stderr.contains("403") && logs.files("") == before);
}

#[test]
fn google_and_azure_get_the_same_keys() {
    let bucket = Bucket::new(Mood::Well);
    let account = json!({"gcs_base_url": bucket.endpoint, "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}).to_string();
    let variables = [
        ("GOOGLE_SERVICE_ACCOUNT_KEY", account.as_str()),
        ("AZURE_STORAGE_ENDPOINT", &bucket.endpoint),
        ("AZURE_STORAGE_ACCOUNT_NAME", "account"),
        ("AZURE_STORAGE_ACCOUNT_KEY", "a2V5"),
    ];
    for (url, place) in
        [("gs://google/eu", "google/eu/mcp_call"), ("az://azure/eu", "azure/eu/mcp_call")]
    {
        let logs = Logs::with("crm-2026-03-02-1.jsonl", call_row(json!({})));
        let ran = run(mcpblame().arg("ship").arg(&logs.path).arg(url).envs(variables), "");
        assert_eq!((ran.text().as_str(), ran.stderr.as_str()), ("Shipped 1 file.\n", ""));
        assert!(bucket.state.objects.path.join(place).join("date=2026-03-02").is_dir());
    }
    assert_eq!(bucket.accounted(), (2, 0));
    assert_has(
        &bucket.state.heads.lock().unwrap().concat(),
        &["authorization: SharedKey account:"],
    );
}
