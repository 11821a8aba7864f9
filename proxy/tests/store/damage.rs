//! Whatever happens to the log, traffic flows, and each request is recorded or counted.

use std::fs;
use std::io::Write;

use mcpblame_observe::{Config, Masked, Observer, Sink};
use mcpblame_store::{Destination, Writer};
use mcpblame_transport::{Tap, http};

use crate::support::*;

#[test]
#[cfg(unix)]
fn an_unwritable_folder_gives_one_warning_and_its_losses_are_counted_later() {
    let logs = Logs::new();
    fs::write(&logs.path, "a file where the folder should be").unwrap();
    let mut wrapper = Running::start(&mut wrapped(&logs, &[], ANSWERING));
    wrapper.make_calls(0..50);
    wait_until("it warns", || !wrapper.stderr().is_empty());
    wrapper.make_calls(50..100);
    fs::remove_file(&logs.path).unwrap();
    wait_until("the gap is written with no more traffic", || logs.accounted().1 > 0);
    wrapper.make_calls(100..150);
    let ran = wrapper.close();
    assert_eq!((ran.code(), ran.stderr.lines().count()), (0, 1));
    assert_has(&ran.stderr, &["warning", logs.path.to_str().unwrap()]);
    let (recorded, lost) = logs.accounted();
    assert_eq!(recorded + lost, 150);
    assert_eq!(logs.report(&[])["servers"][0]["unrecorded"], lost);
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_disk_that_fills_in_the_middle_of_a_line_leaves_whole_lines_and_an_exact_count() {
    use nix::libc;

    let logs = Logs::new();
    let mut wrapper = Running::start(&mut limited("-S -f 20", &wrapped(&logs, &[], ANSWERING)));
    wrapper.make_calls(0..200);
    wait_until("it warns", || !wrapper.stderr().is_empty());
    let unlimited = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    let (pid, old) = (wrapper.pid(), std::ptr::null_mut());
    // SAFETY: the new limit outlives the call, and the old one is not asked for.
    let status = unsafe { libc::prlimit(pid, libc::RLIMIT_FSIZE, &unlimited, old) };
    assert_eq!(status, 0);
    wrapper.make_calls(200..250);
    assert_eq!(wrapper.close().code(), 0);
    let (recorded, lost) = logs.accounted();
    assert!(lost > 0);
    assert_eq!(recorded + lost, 250);
}

#[test]
#[cfg(unix)]
fn a_session_that_ends_while_the_disk_is_full_is_missed_at_once_and_counted_by_the_next() {
    let logs = Logs::new();
    let converse = |command: &mut std::process::Command, ids| {
        let mut wrapper = Running::start(command);
        wrapper.make_calls(ids);
        assert_eq!(wrapper.close().code(), 0);
    };
    converse(&mut wrapped(&logs, &[], ANSWERING), 0..30);
    assert_has(&logs.run("status", &[]).text(), &["All is well."]);
    converse(&mut wrapped(&logs, &["--server", "other"], ANSWERING), 0..30);
    converse(&mut limited("-f 0", &wrapped(&logs, &[], ANSWERING)), 0..12);
    let screen = logs.run("status", &[]).text();
    assert_has(&screen, &["unknown", "12 requests of", "could not be written"]);
    assert_has(&logs.run("status", &["--server", "other"]).text(), &["All is well."]);
    assert_has(&logs.run("tail", &["--no-follow"]).stderr, &["12 requests of"]);

    converse(&mut wrapped(&logs, &[], ANSWERING), 0..5);
    assert_eq!(logs.accounted(), (65, 12));
    assert_eq!(logs.run("report", &[]).stderr, "");
}

#[test]
#[cfg(unix)]
fn a_sink_that_blocks_holds_up_neither_traffic_nor_the_exit() {
    let logs = Logs::new();
    let fifo = logs.beside("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    // Records this large overflow the queue within a few hundred calls.
    let flags =
        ["--log-file", fifo.to_str().unwrap(), "--label", &format!("k={}", "x".repeat(100_000))];
    assert_eq!(run(&mut wrapped(&logs, &flags, ANSWERING), call(1) + "\n").code(), 0);

    let (proxy, upstream) = Proxy::with_upstream(&[&flags[..], &["--allow-host", "crm"]].concat());
    for id in 0..500 {
        proxy.pass_call(&upstream, &[], id);
    }
    // The observer warns of this refusal only after it has queued or dropped every call before it.
    proxy.send(post(&["Host: evil.example"], "")).head();
    wait_until("the observer has caught up", || proxy.process.stderr().contains("evil.example"));
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(fs::File::open(&fifo).unwrap()));
    let (mut recorded, mut lost) = (0, 0);
    while recorded + lost < 500 {
        let record: serde_json::Value =
            serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        recorded += u64::from(record["event"] == "mcp_call");
        if record["reason"] == "sink_blocked" {
            lost += record["count"].as_u64().unwrap();
        }
    }
    assert!(recorded > 0 && lost > 0 && recorded + lost == 500, "{recorded} and {lost}");
}

/// Stands for a bug anywhere on the observer's thread.
struct Panicking<S>(S);

impl<S: Sink> Sink for Panicking<S> {
    fn record(&mut self, record: Masked) {
        assert!(!record.request_id.as_ref().is_some_and(|id| id.ends_with('3')), "a planted bug");
        self.0.record(record);
    }

    fn flush(&mut self) {
        self.0.flush();
    }
}

#[test]
fn a_panic_in_the_observer_costs_only_its_own_record_and_that_is_counted() {
    let (logs, upstream) = (Logs::new(), Listener::new());
    let writer = Writer::start(
        Destination::File(logs.path.join("log.jsonl"), 0o600),
        "n",
        Default::default(),
        Default::default(),
    )
    .unwrap();
    let tap = Tap::start(
        Observer::new(Config::new("crm", "n"), Box::new(Panicking(writer.sink()))),
        1 << 20,
    )
    .unwrap();
    let options = http::Options {
        tls: http::Tls::default(),
        upstream: format!("http://{}", upstream.address()).parse().unwrap(),
        upstream_http: http::UpstreamHttp::Auto,
        host_header: None,
        allowed: http::Allowed::default(),
        connect_timeout: TIMEOUT,
        max_connections: 10,
        max_header_bytes: 1000,
        grace: TIMEOUT,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _inside = runtime.enter();
    let proxy = http::Proxy::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (address, stop) = (proxy.address.to_string(), tokio_util::sync::CancellationToken::new());
    let (serving, stopped) = (proxy.serve(options, tap.clone(), stop.clone()), stop.clone());
    let thread = std::thread::spawn(move || {
        runtime.block_on(stopped.cancelled());
        runtime.block_on(serving.stop()).unwrap();
    });

    let batch = |make: fn(usize) -> String| {
        format!("[{}]", (0..20).map(make).collect::<Vec<_>>().join(","))
    };
    for _ in 0..3 {
        let mut client = Wire::connect(&address);
        client.send(post(&[], batch(call)));
        let mut server = upstream.accept();
        server.message();
        server.send(response("200 OK", &[], batch(ok)));
        assert_eq!(client.message(), response("200 OK", &[], batch(ok)));
    }
    stop.cancel();
    thread.join().unwrap();
    tap.close(std::time::Instant::now() + TIMEOUT);
    writer.close(std::time::Instant::now() + TIMEOUT);
    assert_eq!(logs.accounted(), (54, 6));
}

#[test]
fn the_next_writer_cuts_off_a_torn_line_in_any_free_file_and_counts_it() {
    let logs = converse(&["--server", "crm"], call(1) + "\n", ok(1));
    let torn = br#"{"event":"mcp_call","schema":1,"ts":"2026-"#;
    fs::File::options()
        .append(true)
        .open(&logs.files(".jsonl")[0])
        .unwrap()
        .write_all(torn)
        .unwrap();
    logs.write(
        "other-2026-01-01-3.jsonl",
        [call_row(serde_json::json!({"server": "other"})).as_bytes(), torn].concat(),
    );
    let foreign = logs.write("mine.jsonl", "{\"half\":");

    run(&mut wrapped(&logs, &["--server", "crm"], ANSWERING), call(2) + "\n");
    assert_eq!(
        logs.pick("mcp_gap", "server count reason"),
        ["crm 1 torn_line", "other 1 torn_line"]
    );
    assert_eq!(logs.records("mcp_call").len(), 3);
    assert_eq!(fs::read(foreign).unwrap(), b"{\"half\":");
}

#[test]
fn writing_goes_on_when_someone_clears_the_folder() {
    let logs = Logs::new();
    let mut wrapper = Running::start(&mut wrapped(&logs, &[], ANSWERING));
    wrapper.make_calls(0..1);
    logs.wait_for_calls(1);
    // Windows refuses while the writer lists the folder.
    wait_until("the folder is moved", || fs::rename(&logs.path, logs.beside("old")).is_ok());
    wrapper.make_calls(1..2);
    wrapper.close();
    assert_eq!(logs.calls("request_id"), ["1"]);
}
