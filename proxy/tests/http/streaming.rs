use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::support::*;

#[test]
fn headers_and_each_event_arrive_before_the_server_sends_more() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    server.send(STREAM_HEAD.replace("Transfer", "X-Accel-Buffering: no\r\nTransfer"));
    assert_has(&client.head(), &["X-Accel-Buffering: no\r\n"]);
    for piece in [": ping\n\n", "data: {\"jsonrpc\":\"2.0\",", "\"id\":1,\"result\":{}}\n\n"] {
        server.send_chunk(piece);
        client.expect_streamed(piece);
    }
    proxy.logs.wait_for_calls(1);
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome http_status transport"), ["ok 200 http"]);
}

#[test]
fn every_way_of_writing_an_event_gives_the_same_record() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let event = "\u{feff}: hi\n\nid: 1\ndata:\n\nevent:message\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\ndata:\"error\":{\"code\":-32602}}\n\n";
    for ending in ["\n", "\r\n", "\r"] {
        let (mut client, mut server) = proxy.open_stream(&upstream, &post(&[], call(1)));
        for byte in event.replace('\n', ending).bytes() {
            server.send_chunk([byte]);
            assert_eq!(client.chunk(), [byte]);
        }
    }
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome error_code"), ["protocol_error -32602"; 3]);
    assert!(proxy.logs.notices("server_noise").is_empty());
}

fn compressed(encoding: &str, plain: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder: Box<dyn Write> = match encoding {
        "gzip" => Box::new(GzEncoder::new(&mut bytes, Compression::fast())),
        "zlib" => Box::new(ZlibEncoder::new(&mut bytes, Compression::fast())),
        "raw" => Box::new(DeflateEncoder::new(&mut bytes, Compression::fast())),
        "br" => Box::new(brotli::CompressorWriter::new(&mut bytes, 4096, 1, 20)),
        _ => Box::new(zstd::Encoder::new(&mut bytes, 1).unwrap().auto_finish()),
    };
    encoder.write_all(plain).unwrap();
    drop(encoder);
    bytes
}

#[test]
fn a_compressed_body_passes_as_it_is_and_is_read_from_a_copy() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let encodings = [
        ("gzip", &["gzip"][..]),
        ("X-GZIP", &["gzip"]),
        ("deflate", &["zlib"]),
        ("deflate", &["raw"]),
        ("br", &["br"]),
        ("zstd", &["zstd"]),
        ("gzip, br", &["gzip", "br"]),
    ];
    for (name, layers) in encodings {
        let header = format!("Content-Encoding: {name}");
        let packed = |plain: String| {
            layers.iter().fold(plain.into_bytes(), |bytes, layer| compressed(layer, &bytes))
        };
        let reply = result_with(1, &"no ".repeat(50_000), true);
        let sent = post(&[&header], packed(call(1)));
        proxy.pass_unchanged(
            &upstream,
            &sent,
            &response("200 OK", &[&header], packed(reply.clone())),
        );
        let as_event = ["Content-Type: Text/Event-Stream; charset=utf-8", &header];
        proxy.pass_unchanged(
            &upstream,
            &sent,
            &response("200 OK", &as_event, packed(format!("data: {reply}\n\n"))),
        );
    }
    proxy.logs.wait_for_calls(14);
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome args_present"), ["tool_error [query]"; 14]);
}

#[test]
fn a_body_that_cannot_be_decoded_passes_and_its_call_is_unobserved() {
    let (mut proxy, upstream) = Proxy::with_upstream(&["--max-decompressed-bytes", "1MiB"]);
    let bomb = compressed("zstd", ok(1).replace("done", &"x".repeat(64 << 20)).as_bytes());
    for (encoding, body) in
        [("lzma", ok(1).into_bytes()), ("gzip", ok(1).into_bytes()), ("zstd", bomb)]
    {
        let header = format!("Content-Encoding: {encoding}");
        proxy.pass_unchanged(&upstream, &post(&[], call(1)), &response("200 OK", &[&header], body));
    }
    let unreadable = post(&["Content-Encoding: lzma", "Mcp-Session-Id: s"], "?");
    proxy.pass_unchanged(&upstream, &unreadable, &response("200 OK", &[], ok(1)));
    #[cfg(target_os = "linux")]
    assert!(proxy.process.peak_mebibytes() < 50);
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome failed flags"), ["unobserved false [undecodable]"; 3]);
    assert_eq!(proxy.logs.pick("mcp_gap", "count reason"), ["1 unreadable_request"]);
}

#[test]
fn a_stream_that_breaks_is_broken_for_the_client_too_and_keeps_what_came_before() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (mut client, mut server) = proxy.open_stream(&upstream, &post(&[], call(1)));
    server.send_chunk(": last words\n\n");
    drop(server);
    client.expect_streamed(": last words\n\n");
    client.expect_close();
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome failed error_class"), ["transport_error true transport"]);
}

#[test]
fn a_chunked_request_is_streamed_to_the_server() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let mut client =
        proxy.send("POST /mcp HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut server = upstream.accept();
    server.head();
    for piece in [&call(1)[..20], &call(1)[20..], ""] {
        client.send_chunk(piece);
        assert_eq!(server.chunk(), piece.as_bytes());
    }
    server.send(response("200 OK", &[], ok(1)));
    client.message();
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome args_present"), ["ok [query]"]);
}

#[test]
fn a_transfer_coding_that_is_still_on_the_body_stays_in_the_head_and_sloppy_heads_pass() {
    let (mut proxy, upstream) = Proxy::with_upstream(&[]);
    let (mut client, mut server) = proxy.forward(&upstream, post(&[], call(1)));
    let body = compressed("gzip", ok(1).as_bytes());
    server
        .send("HTTP/1.1 200 OK\r\nA: b\r\n c\r\nD : e\r\nTransfer-Encoding: gzip, chunked\r\n\r\n");
    server.send_chunk(&body).send_chunk("");
    assert_has(&client.head(), &["A: b c\r\nD: e\r\nTransfer-Encoding: gzip, chunked"]);
    assert_eq!([client.chunk(), client.chunk()], [body, Vec::new()]);
    proxy.stop();
    assert_eq!(proxy.logs.calls("outcome"), ["ok"]);
}
