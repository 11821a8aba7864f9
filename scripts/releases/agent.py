"""Plays one session of a workload, in a scratch home folder."""

import hashlib
import json
import random
import sqlite3
import subprocess
import tempfile
import tomllib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from string import Template

from releases.client import Json, ServerGoneError, connected
from releases.papers import paper

WORKLOADS = tomllib.loads(Path(__file__).with_name("workloads.toml").read_text())
WORDS = ["apple", "barley", "cocoa", "dates", "endive", "fennel", "ginger", "hazel", "lentil"]
ZONES = ["Europe/Oslo", "Asia/Tokyo", "America/Lima", "Africa/Accra", "Australia/Perth"]
MISTAKE_SHARE = 1 / 8


def furnish(home: Path) -> None:
    """Notes, source files, papers, a vault, a database and a repository."""
    for folder in ("notes", "src", "papers", "vault/.obsidian"):
        (home / folder).mkdir(parents=True)
    (home / "vault/.obsidian/app.json").write_text("{}")
    for number, word in enumerate(WORDS, start=3):
        (home / f"notes/{word}.md").write_text(f"A line about {word}.\n" * 3 * number)
        (home / f"vault/{word}.md").write_text(f"# {word}\n\nIt costs {number}.\n")
        (home / f"papers/{word}.pdf").write_bytes(paper(WORDS, word))
        code = (f"def {word}_{it}(count):\n    return count * {it}\n\n" for it in range(number))
        (home / f"src/{word}.py").write_text("".join(code))
    with closing(sqlite3.connect(home / "shop.db")) as database, database:
        database.execute("CREATE TABLE items (name TEXT, price INT)")
        database.executemany("INSERT INTO items VALUES (?, ?)", [(w, len(w) * 2) for w in WORDS])
    author = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=home, env={"HOME": str(home)}, check=True)


def filled(line: str, home: Path, dice: random.Random) -> tuple[str, Json]:
    word, other = dice.sample(WORDS, 2)
    file = home / f"notes/{word}.md"
    tool, arguments = line.split(" ", 1)
    arguments = Template(arguments).substitute(
        home=home,
        word=word,
        other=other,
        file=file,
        hash=hashlib.sha256(file.read_bytes()).hexdigest(),
        n=dice.randint(1, 9),
        zone=dice.choice(ZONES),
        fresh=f"draft_{dice.randrange(10**6)}",
    )
    return tool, json.loads(arguments)


def launch(workload: str, home: Path) -> tuple[list[str], dict[str, str]]:
    """The server's arguments and variables."""
    own = WORKLOADS[workload]
    args = [Template(it).substitute(home=home) for it in own.get("args", [])]
    return args, {key: Template(it).substitute(home=home) for key, it in own.get("env", {}).items()}


def session(
    workload: str, command: list[str], seed: str, count: int, mistake_share: float = MISTAKE_SHARE
) -> list[tuple[str, Json]] | None:
    with tempfile.TemporaryDirectory() as folder:
        furnish(home := Path(folder).resolve())
        return session_in(home, workload, command, seed, (count, mistake_share))


def session_in(
    home: Path,
    workload: str,
    command: list[str],
    seed: str,
    size: tuple[int, float],
    note: Callable[[tuple[str, Json]], None] = lambda _: None,
) -> list[tuple[str, Json]] | None:
    """Each call's tool and reply, or None if the server did not start."""
    own, dice, (count, mistake_share) = WORKLOADS[workload], random.Random(seed), size
    first, calls, mistakes = (own.get(it, "").splitlines() for it in ("first", "calls", "mistakes"))
    drawn = [
        dice.choice(mistakes if dice.random() < mistake_share else calls) for _ in range(count)
    ]
    args, env = launch(workload, home)
    with connected([*command, *args], home, env) as client:
        try:
            client.start()
        except ServerGoneError:
            return None
        replies = []
        for line in first + drawn:
            tool, arguments = filled(line, home, dice)
            note((tool, arguments))
            try:
                replies.append((tool, client.ask("tools/call", name=tool, arguments=arguments)))
            except ServerGoneError:
                return [*replies, (tool, {"error": "no reply"})]
        return replies
