//! Has the linker put the wrapper's functions side by side. Linux maps code 64 KiB at a time, so
//! scattered among the rest they would take several times their size in memory, and longer to start.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

const SCRIPT: &str = "proxy/cli/wrapper.ld";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// GNU ld and lld take the script. gold and mold do not, and the build goes on without it.
fn linker_takes(argument: &str) -> bool {
    let folder = variable("OUT_DIR");
    let source = Path::new(&folder).join("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &folder, "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|it| !it.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).stderr(Stdio::null());
    std::fs::write(source, "fn main() {}").is_ok() && rustc.status().is_ok_and(|it| it.success())
}

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let argument = format!("-T{}/{SCRIPT}", variable("CARGO_MANIFEST_DIR"));
    let is_wanted = variable("CARGO_CFG_TARGET_OS") == "linux" && variable("PROFILE") == "release";
    if is_wanted && linker_takes(&argument) {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
