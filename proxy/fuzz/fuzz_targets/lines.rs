//! Lines are those of a plain split, and skeletons do not depend on where chunks end.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpblame_observe::framing::{Frame, LineFramer};

fn frames(bytes: &[u8], chunk_size: usize, limit: usize) -> Vec<(Vec<u8>, usize)> {
    let (mut framer, mut frames) = (LineFramer::default(), Vec::new());
    let mut keep = |frame: Frame<'_>| frames.push((frame.bytes.to_vec(), frame.size));
    bytes.chunks(chunk_size).for_each(|chunk| framer.push(chunk, limit, &mut keep));
    framer.finish(keep);
    frames
}

fuzz_target!(|data: &[u8]| {
    let [size, limit, bytes @ ..] = data else { return };
    let (size, limit) = (usize::from(*size) + 1, usize::from(*limit));
    let cut = frames(bytes, size, limit);
    assert_eq!(cut, frames(bytes, usize::MAX, limit));

    let lines: Vec<_> = bytes.split_inclusive(|&byte| byte == b'\n').collect();
    assert_eq!(cut.len(), lines.len());
    for ((frame, size), line) in cut.iter().zip(lines) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        assert_eq!(*size, line.len());
        assert!(line.len() > limit || frame == line);
        if serde_json::from_slice::<serde_json::Value>(line).is_ok_and(|json| json.is_object()) {
            let skeleton = mcpblame_record::json::Json::whole(frame);
            let mut members = skeleton.members();
            members.by_ref().for_each(drop);
            assert_eq!(members.after(), Some(&[][..]), "the skeleton of an object must close");
        }
    }
});
