#!/usr/bin/env python3
"""Packs for npm: the launcher, or the package that holds one platform's executable.

npm_pack.py OUT
npm_pack.py OUT TARGET EXECUTABLE
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
VERSION = tomllib.loads((REPO / "Cargo.toml").read_text())["workspace"]["package"]["version"]
# By Rust's name for the target, Node's `platform` and `arch`.
PLATFORMS = {
    "aarch64-apple-darwin": ("darwin", "arm64"),
    "aarch64-unknown-linux-gnu": ("linux", "arm64"),
    "x86_64-apple-darwin": ("darwin", "x64"),
    "x86_64-pc-windows-msvc": ("win32", "x64"),
    "x86_64-unknown-linux-gnu": ("linux", "x64"),
}


def pack(out: Path, manifest: dict[str, object], files: list[Path]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    # Trusted publishing refuses a package that does not name the repository that sends it.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        url = f"git+{os.environ['GITHUB_SERVER_URL']}/{repository}.git"
        manifest = manifest | {"repository": {"type": "git", "url": url}}
    with tempfile.TemporaryDirectory() as folder:
        for file in [*files, *REPO.glob("LICENSE-*")]:
            shutil.copy(file, folder)
        Path(folder, "package.json").write_text(json.dumps(manifest | {"version": VERSION}))
        npm = shutil.which("npm") or sys.exit("npm is not in PATH")
        subprocess.run([npm, "pack", "--silent", "--pack-destination", out], cwd=folder, check=True)


def main(out: str, target: str = "", executable: str = "") -> None:
    launcher = json.loads((REPO / "npm/package.json").read_text())
    if target:
        system, cpu = PLATFORMS[target]
        manifest = {"name": f"@mcpblame/{system}-{cpu}", "os": [system], "cpu": [cpu]}
        manifest |= {it: launcher[it] for it in ("description", "license")}
        pack(Path(out).absolute(), {**manifest, "preferUnplugged": True}, [Path(executable)])
    else:
        natives = {f"@mcpblame/{system}-{cpu}": VERSION for system, cpu in PLATFORMS.values()}
        files = [REPO / "npm/mcpblame.cjs", REPO / "README.md"]
        pack(Path(out).absolute(), launcher | {"optionalDependencies": natives}, files)


main(*sys.argv[1:])
