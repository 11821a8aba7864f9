//! However the bytes are cut into chunks, the records are the same.

use std::io::Write;

use mcpblame_observe::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::scene::*;

/// What one peer might send: messages, near-messages and garbage.
fn line() -> impl Strategy<Value = Vec<u8>> {
    let message =
        (0..4i64, 0..8, "[a-z é漢🙂\"\\\\\n]{0,300}").prop_map(|(id, kind, text)| match kind {
            0 => request(id, "tools/call", json!({"name": "t", "arguments": {"a": text}})),
            1 => modern(call(id, "t")),
            2 => json!([call(id, "t"), cancel(id + 1)]),
            3 => tool_error(id, &text),
            4 => error(id, -32602, &text),
            5 => stamped(id, "1"),
            6 => initialize(),
            _ => welcome("2"),
        });
    let message = message.prop_map(|message| message.to_string().into_bytes()).boxed();
    let damaged = (message.clone(), any::<prop::sample::Index>(), any::<u8>()).prop_map(
        |(mut bytes, at, byte)| {
            *at.get_mut(&mut bytes) = byte;
            bytes
        },
    );
    prop_oneof![6 => message, 2 => damaged, 1 => prop::collection::vec(any::<u8>(), 0..40)]
}

fn feed(scene: &mut Scene, input: Input, mut bytes: &[u8], sizes: &[usize]) {
    for &size in sizes.iter().cycle() {
        let (chunk, rest) = bytes.split_at(size.min(bytes.len()));
        scene.input(input, chunk);
        bytes = rest;
        if bytes.is_empty() {
            return;
        }
    }
}

fn small_limit(config: &mut Config) {
    config.limits.message_bytes = 400;
    config.capture = Capture::All;
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn on_stdio(
        turns in prop::collection::vec((0..3usize, line(), prop::sample::select(&["\n", "\r\n", ""][..])), 1..16),
        sizes in prop::collection::vec(1..50usize, 1..8),
    ) {
        let play = |sizes: &[usize]| {
            let mut scene = Scene::stdio(small_limit);
            for (stream, line, ending) in &turns {
                let input = [Input::Bytes(Peer::Client), Input::Bytes(Peer::Server), Input::Stderr][*stream];
                feed(&mut scene, input, &[line, ending.as_bytes()].concat(), sizes);
            }
            scene.input(Input::Exited(ChildExit::Code(1)), "");
            scene.finish()
        };
        prop_assert_eq!(play(&sizes), play(&[usize::MAX]));
    }

    #[test]
    fn over_http(
        exchanges in prop::collection::vec((line(), prop::collection::vec(line(), 1..4), 0..4usize, any::<bool>()), 1..6),
        sizes in prop::collection::vec(1..50usize, 1..8),
    ) {
        let play = |sizes: &[usize]| {
            let mut scene = Scene::http(small_limit);
            for (sent, replies, form, is_gzipped) in &exchanges {
                let post = scene.begin("POST", "/mcp", SESSION);
                feed(&mut scene, Input::Body(post, Peer::Client), sent, sizes);
                scene.input(Input::RequestEnd(post), "");
                let (kind, mut body) = match ["\n\n", "\r\n\r\n", "\r\r"].get(*form) {
                    Some(end) => (EVENTS[0].1, replies.iter().flat_map(|it| [b"data: ", &it[..], end.as_bytes()].concat()).collect()),
                    None => ("application/json", replies[0].clone()),
                };
                if *is_gzipped {
                    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                    gzip.write_all(&body).unwrap();
                    body = gzip.finish().unwrap();
                }
                scene.respond(post, 200, &[("content-type", kind), ("content-encoding", if *is_gzipped { "gzip" } else { "" })]);
                feed(&mut scene, Input::Body(post, Peer::Server), &body, sizes);
                scene.end(post, ExchangeEnd::Complete);
            }
            scene.finish()
        };
        prop_assert_eq!(play(&sizes), play(&[usize::MAX]));
    }
}
