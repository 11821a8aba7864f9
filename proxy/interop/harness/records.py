"""Reads what the proxy wrote."""

import json
from functools import cache
from pathlib import Path

from jsonschema.validators import validator_for

from harness.processes import REPO


@cache
def _validator():
    schema = json.loads((REPO / "docs/record.schema.json").read_text())
    validator = validator_for(schema)
    validator.check_schema(schema)
    return validator(schema)


class Records:
    """A folder's JSONL, oldest first. Every record must fit the published schema."""

    def __init__(self, folder: Path):
        lines = [line for file in folder.glob("*.jsonl") for line in file.read_bytes().splitlines()]
        self.all = sorted(map(json.loads, lines), key=lambda record: record["ts"])
        assert self.all, f"no records in {folder}"
        for record in self.all:
            _validator().validate(record)
        assert len({record["id"] for record in self.all}) == len(self.all), "an id is repeated"
        assert self.of("mcp_gap") == []

    def of(self, event: str, **fields) -> list[dict]:
        wanted = {"event": event, **fields}
        return [record for record in self.all if pick(record, wanted) == wanted]

    def calls(self, **fields) -> list[dict]:
        return self.of("mcp_call", **fields)

    def session_of(self, call: dict) -> dict:
        (session,) = self.of("mcp_session", session_id=call["session_id"])
        return session


def pick(record: dict, names) -> dict:
    """The named fields, with None for those that are absent."""
    return {name: record.get(name) for name in names}


def assert_fields(record: dict, **expected) -> None:
    assert pick(record, expected) == expected, json.dumps(record)


def files_holding(folder: Path, marker: str) -> list[Path]:
    """The files under `folder` that have `marker` in their path or bytes, in any letter case."""
    needle = marker.lower().encode()
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files, f"no files in {folder}"
    return [
        file
        for file in files
        if needle in (bytes(file.relative_to(folder)) + file.read_bytes()).lower()
    ]
