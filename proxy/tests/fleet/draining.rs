use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use crate::support::*;

const CLOSE: &[&str] = &["Connection: close"];

#[test]
fn a_request_on_a_kept_connection_is_still_served_and_told_to_close() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--grace", "1h"]);
    let (mut slow_client, mut slow_server) = proxy.forward(&upstream, post(&[], call(1)));
    // Its head leaves before the signal, and so promises to keep the connection.
    let (mut client, mut server) = proxy.open_stream(&upstream, &post(&[], call(2)));
    proxy.process.signal(SIGTERM);
    wait_until("the port is closed", || std::net::TcpStream::connect(&proxy.address).is_err());
    server.send_chunk(format!("data: {}\n\n", ok(2))).send_chunk("");
    while !client.chunk().is_empty() {}

    client.send(post(&[], call(3)));
    server.message();
    server.send(response("200 OK", &[], ok(3)));
    assert_has(&text(&client.message()).to_lowercase(), &["200 ok", "connection: close"]);
    client.expect_close();
    slow_server.send(response("200 OK", &[], ok(1)));
    slow_client.message();
    assert_eq!(proxy.process.wait().code(), 0);
    assert_eq!(proxy.logs.calls("outcome"), ["ok"; 3]);
}

#[test]
fn during_the_stop_delay_we_are_alive_and_not_ready_and_take_new_calls() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--admin", "0", "--stop-delay", "10m"]);
    assert_has(&get(&proxy.process, "/readyz", &[]), &["200 OK"]);
    proxy.process.signal(SIGTERM);
    wait_until("we are not ready", || get(&proxy.process, "/readyz", &[]).contains(" 503 "));
    assert_has(&get(&proxy.process, "/healthz", &[]), &["200 OK"]);
    proxy.pass_call(&upstream, &[], 1);
    // Any sooner, a second signal is taken for the same one.
    std::thread::sleep(std::time::Duration::from_millis(400));
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"]);
}

#[test]
fn one_ctrl_c_that_a_launcher_also_passes_on_does_not_skip_the_drain() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--grace", "1h"]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    for _ in 0..2 {
        proxy.process.signal(SIGINT);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    std::thread::sleep(std::time::Duration::from_millis(500));
    server.send(response("200 OK", &[], ok(1)));
    assert_has(&text(&client.message()), &[&ok(1)]);
    assert_eq!(proxy.process.wait().code(), 0);
}

#[test]
fn a_hook_starts_the_drain_and_the_kubelets_signal_after_it_cuts_nothing() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--admin", "0", "--grace", "1h"]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    let admin = admin_address(&proxy.process);
    let from_a_page = request("POST /drain", &["Origin: https://evil.example"], "");
    assert_has(&Wire::connect(&admin).send(from_a_page).head(), &["403 "]);
    assert_has(&get(&proxy.process, "/drain", &[]), &["404 "]);
    assert_has(&get(&proxy.process, "/readyz", &[]), &["200 OK"]);

    assert_eq!(run(mcpblame().args(["drain", &admin]), "").code(), 0);
    wait_until("the port is closed", || std::net::TcpStream::connect(&proxy.address).is_err());
    proxy.process.signal(SIGTERM);
    std::thread::sleep(std::time::Duration::from_millis(500));
    server.send(response("200 OK", &[], ok(1)));
    assert_has(&text(&client.message()), &[&ok(1)]);
    assert_eq!(proxy.process.wait().code(), 0);
}

#[test]
fn beside_a_replica_that_is_leaving_clients_are_sent_to_find_another() {
    let (proxy, upstream) = Proxy::with_upstream(&["--side", "server"]);
    for answer in [true, false] {
        let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
        server.send(if answer { response("200 OK", CLOSE, ok(1)) } else { Vec::new() });
        drop(server);
        assert_has(&text(&client.message()).to_lowercase(), &["connection: close"]);
        client.expect_close();
    }
}
