#!/usr/bin/env python3
"""Rewrites proxy/cli/wrapper.ld with the functions that the wrapper runs. It needs valgrind.

A stale list costs only memory. Run this when `cost_benchmark.py stdio-1k` shows that creeping up.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from common import REPO, binary
from cost.relays import PEER, build_peer

HEAD = """/* Written by scripts/link_order.py. build.rs says why. */
SECTIONS {
  .text.wrapper : {
"""
TAIL = "  }\n} INSERT BEFORE .text;\n"


def functions_run(folder: Path) -> set[str]:
    profile = folder / "profile"
    tracer = ["valgrind", "-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"]
    wrapper = [binary(), "--log-dir", str(folder / "logs"), "--", PEER, "stdio", "1000"]
    command = [PEER, "call", "300", "True", *tracer, f"--callgrind-out-file={profile}", *wrapper]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
    return set(re.findall(r"^fn=(_[ZR][^'\n]+)", profile.read_text(), re.MULTILINE))


def pattern(symbol: str) -> str:
    """Without the hashes, which change with each build."""
    symbol = re.sub(r"(17h)[0-9a-f]{16}E.*|\.llvm\.\d+$", r"\1*", symbol)
    return re.sub(r"Cs[0-9a-zA-Z]+_", "Cs*_", symbol)


def crates_of(symbols: set[str]) -> dict[str, str]:
    """Without its hash a generic function's name is in every crate, so the crate is named too."""
    standard = subprocess.check_output(["rustc", "--print", "target-libdir"], text=True).strip()
    crates: dict[str, str] = {}
    for folder in [Path(standard), Path(binary()).with_name("deps")]:
        for library in folder.glob("lib*.rlib"):
            listed = subprocess.run(["nm", "-j", "--defined-only", library], capture_output=True)
            crate = library.name.removeprefix("lib").partition("-")[0]
            crates |= dict.fromkeys(symbols & set(listed.stdout.decode().split()), crate)
    return crates


def main() -> None:
    build_peer()
    with tempfile.TemporaryDirectory() as folder:
        # A first start makes the folder, and a second finds it.
        symbols = functions_run(Path(folder)) | functions_run(Path(folder))
    crates = crates_of(symbols)
    # The standard library's names are exact without a hash, and any crate may have a copy.
    files = {
        it: "*" if it.startswith("_R") else f"*{crates.get(it, 'mcpblame')}-*" for it in symbols
    }
    lines = {f"    {files[it]}(.text.*{pattern(it)})\n" for it in symbols}
    (REPO / "proxy/cli/wrapper.ld").write_text(HEAD + "".join(sorted(lines)) + TAIL)
    print(f"{len(lines)} functions")


main()
