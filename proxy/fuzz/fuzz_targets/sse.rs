//! Events are those that a line-by-line reading of the standard gives, wherever chunks end.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpblame_observe::framing::SseFramer;

fn by_the_standard(stream: &str) -> Vec<String> {
    let stream = stream.strip_prefix('\u{feff}').unwrap_or(stream);
    let (mut events, mut data) = (Vec::new(), Vec::new());
    let stream = stream.replace("\r\n", "\n").replace('\r', "\n");
    for line in stream.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split_once(':').unwrap_or((line, "")) {
            _ if line.is_empty() => events.push(std::mem::take(&mut data).join("\n")),
            ("data", value) => data.push(value.strip_prefix(' ').unwrap_or(value)),
            _ => {}
        }
    }
    events
}

fuzz_target!(|data: &[u8]| {
    let [size, bytes @ ..] = data else { return };
    let stream = String::from_utf8_lossy(bytes);
    let (mut framer, mut events) = (SseFramer::default(), Vec::new());
    for chunk in stream.as_bytes().chunks(usize::from(*size) + 1) {
        framer.push(chunk, usize::MAX, |event| {
            events.push(String::from_utf8(event.data.bytes.to_vec()).unwrap());
        });
    }
    let mut expected = by_the_standard(&stream);
    [&mut events, &mut expected].into_iter().for_each(|it| it.retain(|data| !data.is_empty()));
    assert_eq!(events, expected);
});
