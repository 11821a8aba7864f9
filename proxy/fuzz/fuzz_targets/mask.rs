//! A known secret survives in no setting, limits hold, and captured JSON stays JSON.
#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpblame_observe::mask::{self, Known};
use serde_json::{Value, json};

const SECRET: &str = "Ωzebra-violetΩ";

fuzz_target!(|data: &[u8]| {
    let [limit, bytes @ ..] = data else { return };
    let (limit, text) = (usize::from(*limit) + 3, String::from_utf8_lossy(bytes).replace('Ω', ""));
    let (before, after) = text.split_once('\0').unwrap_or((&text, ""));
    let echo = format!("{before}{SECRET}{after}");
    let request = json!({"params": {"arguments": {"a": [SECRET, after]}}}).to_string();
    for known in [
        Known { requests: vec![request.as_bytes(), bytes], ..Known::default() },
        Known { earlier: vec![bytes], secrets: vec![SECRET, before], ..Known::default() },
    ] {
        for masked in [mask::head(&echo, limit, &known), mask::tail(&echo, limit, &known)] {
            assert!(masked.len() <= limit && !masked.contains("Ωz"), "{masked}");
        }
    }
    assert!(!mask::secrets_only(&echo, &[SECRET]).contains(SECRET));

    let captured = mask::payload(bytes, 1 << 20, &[SECRET]);
    if serde_json::from_slice::<Value>(bytes).is_ok() {
        serde_json::from_str::<Value>(&captured).unwrap();
    }
    mask::secrets_of_command(&[before.into(), after.into()], [(before.into(), after.into())]);
});
