//! Two linker settings that save the wrapper memory and start-up time on Linux.
//!
//! Its functions are put side by side: code is mapped 64 KiB at a time, so scattered among the rest
//! they would take several times their size. And relocations are packed, from 1.5 MB to almost nothing.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

const SCRIPT: &str = "proxy/cli/wrapper.ld";

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// gold and mold take no script, and a glibc before 2.36 runs nothing with packed relocations. The
/// build then goes on without.
fn works_with(argument: &str) -> bool {
    let folder = variable("OUT_DIR");
    let source = Path::new(&folder).join("empty.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &folder, "--target", &variable("TARGET")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|it| !it.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).stderr(Stdio::null());
    let succeeds = |command: &mut Command| command.status().is_ok_and(|it| it.success());
    std::fs::write(source, "fn main() {}").is_ok()
        && succeeds(&mut rustc)
        && succeeds(Command::new(Path::new(&folder).join("empty")).stderr(Stdio::null()))
}

fn main() {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let is_native = variable("HOST") == variable("TARGET");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("PROFILE") != "release" || !is_native
    {
        return;
    }
    let script = format!("-T{}/{SCRIPT}", variable("CARGO_MANIFEST_DIR"));
    for argument in [&script, "-Wl,-z,pack-relative-relocs"].into_iter().filter(|it| works_with(it))
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
