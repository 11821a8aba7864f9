"""Reads the pinned pairs, and installs their releases. As a program, it installs those of CI."""

import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

TARGET = Path(__file__).parents[2] / "target"


@dataclass(frozen=True)
class Release:
    registry: str
    package: str
    version: str
    day: str
    extras: tuple[str, ...]
    from_source: tuple[str, ...]
    python: str


@dataclass(frozen=True)
class Pair:
    name: str
    old: Release
    new: Release
    workload: str
    silent: list[str]
    reformed: list[str]
    is_unseen: bool
    is_in_ci: bool


def pairs(file: str = "pairs.toml") -> list[Pair]:
    found = []
    for name, it in tomllib.loads(Path(__file__).with_name(file).read_text()).items():
        registry = "npm" if "npm" in it else "pypi"
        extras, from_source = (tuple(it.get(key, [])) for key in ("with", "from_source"))
        python = it.get("python", sys.executable)
        old, new = (
            Release(registry, it[registry], it[side][0], it[side][1], extras, from_source, python)
            for side in ("old", "new")
        )
        silent, reformed = it.get("silent", []), it.get("reformed", [])
        marks = "unseen" in it, "in_ci" in it
        found.append(Pair(name, old, new, it["workload"], silent, reformed, *marks))
    return found


def program(release: Release) -> Path:
    """Installs it, once. No code runs but the builds of `from_source`."""
    root, uv = TARGET / "releases", TARGET / "interop/venv/bin/uv"
    home = root / f"{release.package.replace('/', '+')}-{release.version}-{release.day}"
    if not (home / "installed").exists():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        for command in install_commands(release, home, str(uv)):
            subprocess.run(command, cwd=home, check=True, stdout=subprocess.DEVNULL)
        (home / "installed").touch()
    if release.registry == "npm":
        manifest = home / "node_modules" / release.package / "package.json"
        names = json.loads(manifest.read_text())["bin"]
        name = release.package.split("/")[-1] if isinstance(names, str) else next(iter(names))
        return home / "node_modules/.bin" / name
    (installed,) = metadata.distributions(
        name=release.package, path=[str(it) for it in home.glob("lib/*/site-packages")]
    )
    return home / "bin" / next(iter(installed.entry_points.select(group="console_scripts"))).name


def install_commands(release: Release, home: Path, uv: str) -> list[list[str]]:
    if release.registry == "npm":
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        wanted = f"{release.package}@{release.version}"
        return [["npm", "install", *quiet, "--prefix", str(home), "--before", release.day, wanted]]
    flags = ["--only-binary", ":all:", "--compile-bytecode", "--exclude-newer", release.day]
    flags += [f"--no-binary={name}" for name in release.from_source]
    wanted = f"{release.package}=={release.version}"
    return [
        [uv, "venv", "-q", "--python", release.python, str(home)],
        [uv, "pip", "install", "-q", "--python", str(home), *flags, wanted, *release.extras],
    ]


if __name__ == "__main__":
    for pair in pairs():
        if pair.is_in_ci:
            program(pair.old)
            program(pair.new)
