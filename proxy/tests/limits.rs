//! Past a limit traffic still passes, memory stays bounded, and the record says what was not seen.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn deep_and_wide_arguments_are_flagged() {
    let deep = call(1).replace("\"open deals\"", &("[".repeat(200_000) + &"]".repeat(200_000)));
    let wide = call_with(
        2,
        (0..1000).map(|n| (format!("k{n:04}{}", "x".repeat(n)), json!(n))).collect::<Value>(),
    );
    let logs = converse(
        &["--max-argument-names", "3"],
        format!("{deep}\n{wide}\n"),
        format!("{}\n{}\n", result_with(1, "no", true), ok(2)),
    );
    assert_eq!(
        logs.calls("outcome flags args_present error_message"),
        ["tool_error [too_deep] [query] -", "ok [too_many_arguments] [k0000,k0001x,k0002xx] -"]
    );
}

#[test]
fn every_call_past_the_pending_limit_still_has_one_record() {
    let lines = |make: fn(usize) -> String| (0..500).map(|id| make(id) + "\n").collect::<String>();
    let logs = converse(&["--max-pending-calls", "100"], lines(call), lines(ok));
    let outcomes = logs.calls("outcome flags");
    assert_eq!(
        (outcomes.len(), outcomes.iter().filter(|it| *it == "unobserved [evicted]").count()),
        (500, 400)
    );
}

#[test]
fn every_session_past_the_session_limit_still_has_its_row() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--max-sessions", "2"]);
    for session in 0..5 {
        let header = format!("Mcp-Session-Id: s{session}");
        proxy.pass_call(&upstream, &[&header], 1);
    }
    proxy.stop();
    assert_eq!(
        proxy.logs.sessions("end_reason calls"),
        [&["evicted 1"; 3][..], &["shutdown 1"; 2]].concat()
    );
}

#[test]
#[cfg(unix)]
fn when_the_observer_falls_behind_traffic_passes_and_the_loss_is_counted() {
    let logs = Logs::new();
    let requests: String = (0..20_000).map(|id| call(id) + "\n").collect();
    let ran =
        run(&mut wrapped(&logs, &["--max-queue-bytes", "1"], r#"cat > "$0/requests""#), &requests);
    assert_eq!(ran.code(), 0);
    assert!(std::fs::read_to_string(logs.beside("requests")).unwrap() == requests);
    let (recorded, lost) = logs.accounted();
    assert!(lost > 0);
    assert_eq!(recorded + lost, 20_000);
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_line_passes_under_a_cap_on_memory() {
    let logs = Logs::new();
    let flags = ["--max-message-bytes", "4MiB", "--max-queue-bytes", "4MiB"];
    let mut wrapper = Running::start(&mut limited("-d 100000", &wrapped(&logs, &flags, "wc -c")));
    let stdin = wrapper.stdin.as_mut().unwrap();
    stdin.write_all(br#"{"id":1,"method":"tools/call","params":""#).unwrap();
    (0..300).for_each(|_| stdin.write_all(&vec![b'x'; 1 << 20]).unwrap());
    assert!(wrapper.peak_mebibytes() < 50);
    let ran = wrapper.close();
    assert_eq!((ran.code(), ran.text().trim().parse()), (0, Ok((300 << 20) + 40)));
    let (recorded, lost) = logs.accounted();
    assert_eq!(recorded + lost, 1);
}

/// Writes until the peer has taken nothing for a second. Returns the mebibytes that it took.
#[cfg(target_os = "linux")]
fn write_until_blocked(mut stream: impl Write + Send + 'static) -> usize {
    let (progress, written) = std::sync::mpsc::sync_channel(1024);
    std::thread::spawn(move || {
        (0..500).try_for_each(|_| {
            stream.write_all(&vec![b'\n'; 1 << 20]).ok().and(progress.send(()).ok())
        })
    });
    std::iter::from_fn(|| written.recv_timeout(std::time::Duration::from_secs(1)).ok()).count()
}

#[test]
#[cfg(target_os = "linux")]
fn on_stdio_a_slow_reader_slows_its_peer_and_does_not_grow_our_memory() {
    // A server that does not read, and then a client that does not read what `cat` sends back.
    for script in ["exec sleep 99", "exec cat"] {
        let logs = Logs::new();
        let mut wrapper = Running::start(&mut wrapped(&logs, &[], script));
        assert!(write_until_blocked(wrapper.stdin.take().unwrap()) < 2);
        assert!(wrapper.peak_mebibytes() < 40);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn over_http_a_slow_reader_slows_its_peer_and_does_not_grow_our_memory() {
    let (proxy, upstream) =
        Proxy::with_upstream(&["--max-message-bytes", "1MiB", "--max-queue-bytes", "1MiB"]);
    let endless = "Content-Length: 9999999999\r\n\r\n";
    let (uploading, _deaf_server) = (
        proxy.send(format!("POST /mcp HTTP/1.1\r\nHost: localhost\r\n{endless}")),
        upstream.accept(),
    );
    let (_deaf_client, mut downloading) = proxy.forward(&upstream, post(&[], call(1)));
    downloading.send(format!("HTTP/1.1 200 OK\r\n{endless}"));
    for wire in [uploading, downloading] {
        // The kernel's socket buffers take some.
        assert!(write_until_blocked(wire.0.into_inner()) < 100);
    }
    assert!(proxy.process.peak_mebibytes() < 40);
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_memory_budget_every_byte_passes_and_every_call_is_accounted_for() {
    const CLIENTS: usize = 12;
    let (mut proxy, upstream) = Proxy::with_upstream(&["--max-memory", "96MiB"]);
    let reply = response("200 OK", &[], result_with(1, &"row ".repeat(4 << 20), false));
    let (most, rest) = reply.split_at(reply.len() - 1);
    let pairs = [(); CLIENTS].map(|()| proxy.forward(&upstream, post(&[], call(1))));
    let barrier = std::sync::Barrier::new(CLIENTS);
    std::thread::scope(|scope| {
        for (mut client, mut server) in pairs {
            let (barrier, reply) = (&barrier, &reply);
            scope.spawn(move || assert!(client.message() == *reply));
            // All are unfinished at once, which is twice the budget.
            scope.spawn(move || {
                server.send(most);
                barrier.wait();
                server.send(rest);
            });
        }
    });
    assert!(proxy.process.peak_mebibytes() < 96);
    proxy.stop();
    assert_eq!(proxy.logs.accounted(), (CLIENTS, 0));
    assert!(proxy.logs.calls("failed").iter().all(|it| it == "false"));
}
