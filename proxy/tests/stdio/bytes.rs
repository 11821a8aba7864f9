use std::io::{Read, Write};

use serde_json::json;

use crate::support::*;

#[test]
fn a_32_mib_line_passes_both_ways_and_its_record_has_the_true_size() {
    let big = "x".repeat(32 << 20);
    let (sent, reply) = (call(1).replace("open deals", &big), ok(1).replace("done", &big));
    for (flags, cut) in [
        (&[][..], "[partial_outline]"),
        (&["--max-message-bytes", "1MiB"], "[oversize,partial_outline]"),
    ] {
        let logs = converse(flags, format!("{sent}\n"), format!("{reply}\n"));
        let expected = format!("ok {} {} {cut}", sent.len(), reply.len());
        assert_eq!(logs.calls("outcome request_bytes response_bytes flags"), [expected]);
    }
}

#[test]
#[cfg(unix)]
fn however_bytes_are_cut_the_output_and_the_records_are_the_same() {
    // `cat` sends each line back, so the call is also the server's, and the reply answers both.
    let reply = result_with(1, "é漢🙂", true);
    let stream = [format!("{}\r\n{reply}\n", call(1)).as_bytes(), b"\xff\xfe junk\n"].concat();
    let mut seed = 2026usize;
    let outcomes = [1, 2, 7, 64, 4096].map(|longest| {
        let logs = Logs::new();
        let mut wrapper = Running::start(&mut wrapped(&logs, &["--capture", "all"], "cat"));
        for mut line in stream.split_inclusive(|&byte| byte == b'\n') {
            while !line.is_empty() {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let (chunk, rest) = line.split_at((1 + (seed >> 33) % longest).min(line.len()));
                wrapper.stdin.as_mut().unwrap().write_all(chunk).unwrap();
                // Each chunk comes back before the next is sent, so no two are joined.
                let mut echo = vec![0; chunk.len()];
                wrapper.stdout.as_mut().unwrap().read_exact(&mut echo).unwrap();
                assert_eq!(echo, chunk);
                line = rest;
            }
        }
        assert_eq!(wrapper.close().text(), "");
        assert_eq!(logs.pick("mcp_exchange", "response"), [reply.as_str(); 2]);
        (
            logs.calls("requester outcome error_message request_bytes flags"),
            logs.pick("mcp_notice", "kind message"),
        )
    });
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
}

#[test]
fn a_bom_and_crlf_are_forwarded_and_read() {
    let logs = converse(
        &[],
        format!("\u{feff}{INITIALIZE}\n{}\r\n", call(1)),
        format!("{WELCOME}\r\n{}\n", ok(1)),
    );
    assert_eq!(
        logs.calls("method server_version flags"),
        ["initialize 4.2.0 [bom]", "tools/call 4.2.0 -"]
    );
}

#[test]
fn noise_on_stdout_is_forwarded_and_quoted_and_is_no_batch() {
    let noise =
        "[dotenv] loaded\n[1, 2]\n\u{1b}[32mready\u{1b}[0m\n\n{\"level\":30,\"msg\":\"MARK\"}\n";
    let logs = converse(&[], call(1) + "\n", format!("{noise}{}\n", ok(1)));
    assert_eq!(logs.calls("outcome"), ["ok"]);
    let quoted = [
        "[dotenv] loaded",
        "[1, 2]",
        "\u{1b}[32mready\u{1b}[0m",
        "a line of 25 bytes that is not JSON-RPC",
    ];
    assert_eq!(logs.notices("stdout_noise"), quoted);
}

#[test]
fn garbage_and_unknown_methods_from_the_client_are_forwarded_and_noted() {
    let unknown = br#"{"jsonrpc":"2.0","id":1,"method":"x/y"}
{"jsonrpc":"2.0","method":"x/z"}"#;
    let logs = converse(&[], [&b"\x00\xff{{{\n"[..], unknown].concat(), ok(1));
    assert_eq!(logs.calls("method outcome flags"), ["x/y ok [unknown_method]"]);
    assert_eq!(logs.pick("mcp_notice", "kind"), ["client_noise", "unknown_method"]);
}

#[test]
#[cfg(unix)]
fn stdout_is_only_the_servers_at_any_verbosity_and_with_no_log_folder() {
    let logs = Logs::new();
    std::fs::write(&logs.path, "a file where the folder should be").unwrap();
    let input = [call(1).as_bytes(), b"\n\xff no line feed"].concat();
    for format in ["text", "json"] {
        let ran = run(
            &mut wrapped(&logs, &["--log-level", "trace", "--stderr-format", format], "cat"),
            &input,
        );
        assert_eq!((ran.code(), &ran.stdout), (0, &input));
        assert_eq!(ran.stderr.matches("cannot write records").count(), 1, "{}", ran.stderr);
        let is_json =
            ran.stderr.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok());
        assert_eq!(is_json, format == "json");
    }
}

#[test]
#[cfg(unix)]
fn a_flood_on_stderr_arrives_whole_and_blocks_no_reply() {
    let logs = Logs::new();
    let script = format!("head -c 1048576 /dev/zero >&2; {ANSWERING}");
    let ran = run(&mut wrapped(&logs, &[], &script), call(1) + "\n");
    assert!(ran.stderr == "\0".repeat(1 << 20));
    assert_eq!(logs.calls("outcome"), ["ok"]);
}

#[test]
fn a_batch_gives_a_record_for_each_call_in_any_order_of_replies() {
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/progress"});
    let logs = converse(
        &[],
        format!("[{}, {notification},{}]\n", call(1), call(2)),
        format!("[{},{}]\n", result_with(2, "no", true), ok(1)),
    );
    assert_eq!(logs.calls("request_id outcome flags"), ["2 tool_error [batch]", "1 ok [batch]"]);
}

#[test]
fn unknown_keys_their_order_white_space_and_large_integers_survive() {
    let sent = "{ \"z\":1,\t\"params\":{\"_meta\":{\"k\":1.0},\"name\":\"t\"}, \"method\":\"tools\\/call\",\"id\":9007199254740993 }";
    let reply = r#"{"result":{"structuredContent":{"n":9007199254740993},"instructions":"\u00e9"},"id":9007199254740993}"#;
    let logs = converse(&["--capture", "all"], format!("{sent}\n"), format!("{reply}\n"));
    assert_eq!(logs.calls("method request_id outcome"), ["tools/call 9007199254740993 ok"]);
    assert_eq!(logs.pick("mcp_exchange", "request response"), [format!("{sent} {reply}")]);
}

#[test]
#[cfg(unix)]
fn pipes_in_non_blocking_mode_lose_nothing() {
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    let logs = Logs::new();
    let [(mut to_wrapper, stdin), (mut from_wrapper, stdout)] =
        [(); 2].map(|()| UnixStream::pair().unwrap());
    [&stdin, &stdout].iter().for_each(|socket| socket.set_nonblocking(true).unwrap());
    let mut child = wrapped(&logs, &[], "cat")
        .stdin(OwnedFd::from(stdin))
        .stdout(OwnedFd::from(stdout))
        .spawn()
        .unwrap();
    std::thread::spawn(move || to_wrapper.write_all(&vec![b'x'; 4 << 20]));
    from_wrapper.set_read_timeout(Some(TIMEOUT)).unwrap();
    assert_eq!(from_wrapper.read_to_end(&mut Vec::new()).unwrap(), 4 << 20);
    assert!(child.wait().unwrap().success());
}
