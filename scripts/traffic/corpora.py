"""Reads real models' calls, and the servers' replies, from checkouts of three public benchmarks."""

import ast
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MIN_SESSIONS = 4


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Session:
    task: str
    calls: list[Call]


class Checkout:
    """Files are read through git, so a bare or a partial clone will do."""

    def __init__(self, path: Path) -> None:
        self.git = ["git", "-C", str(path)]
        listing = [*self.git, "ls-tree", "-r", "--name-only", "HEAD"]
        self.names = subprocess.check_output(listing, text=True).splitlines()

    def load(self, name: str) -> Any:
        shown = subprocess.run([*self.git, "show", f"HEAD:{name}"], capture_output=True)
        return json.loads(shown.stdout) if shown.returncode == 0 else []

    def each(self, pattern: str) -> Iterator[tuple[str, Any]]:
        return ((name, self.load(name)) for name in self.names if re.fullmatch(pattern, name))


def arguments_in(text: str) -> Json | None:
    with suppress(ValueError):
        value = json.loads(text or "{}")
        return value if isinstance(value, dict) else None
    return None


def chat_calls(messages: list[Json]) -> Iterator[tuple[str, Json, str]]:
    """The tool, the arguments and the answer of each call in a chat of OpenAI's form."""
    asked: dict[str, Json] = {}
    for message in messages:
        asked |= {call["id"]: call["function"] for call in message.get("tool_calls") or []}
        function = asked.get(message.get("tool_call_id", ""))
        if function and (arguments := arguments_in(function["arguments"])) is not None:
            yield function["name"], arguments, message["content"]


def tau_bench(checkout: Checkout) -> Iterator[tuple[str, Session]]:
    """It has no `isError`, but each of its errors begins with that word."""
    for name, runs in checkout.each(r"historical_trajectories/gpt-4o-\w+\.json"):
        for run in runs:
            calls = [
                Call(tool, arguments, text, text.startswith("Error"))
                for tool, arguments, text in chat_calls(run["traj"])
            ]
            yield Path(name).stem.removeprefix("gpt-4o-"), Session(str(run["task_id"]), calls)


def text_in_repr(result: str) -> str | None:
    """LiveMCPBench keeps each result as Python prints it."""
    blocks = re.search(r"content=(\[.*\]) isError=", result, re.DOTALL)
    with suppress(SyntaxError, ValueError):
        keywords = ast.walk(ast.parse(blocks[1] if blocks else "?"))
        texts = [it.value for it in keywords if isinstance(it, ast.keyword) and it.arg == "text"]
        return "\n".join(map(ast.literal_eval, texts))
    return None


def live_mcp_bench(checkout: Checkout) -> Iterator[tuple[str, Session]]:
    """Its agent reaches every server through one tool."""
    for _, tasks in checkout.each(r"baseline/output/.*\.json"):
        for task in tasks:
            of_servers = defaultdict(list)
            for tool, sent, result in chat_calls(task.get("messages", [])):
                arguments, text = sent.get("params") or {}, text_in_repr(result)
                if tool == "execute-tool" and isinstance(arguments, dict) and text is not None:
                    call = Call(sent["tool_name"], arguments, text, result.endswith("True"))
                    of_servers[sent["server_name"]].append(call)
            for server, calls in of_servers.items():
                yield server, Session(task["task_id"], calls)


def mcpmark_result(output: Any) -> tuple[str, bool]:
    """Its runs keep a list of blocks, one block, or a whole result inside one block."""
    blocks, is_error = output if isinstance(output, list) else [output], False
    if blocks and blocks[0].get("text", "").startswith('{"meta"'):
        whole = json.loads(blocks[0]["text"])
        blocks, is_error = whole["content"], bool(whole.get("isError"))
    text = "\n".join(block.get("text") or "" for block in blocks)
    return text, is_error or text.startswith(("Error: MCP error", "failed to", "missing required"))


def mcpmark(checkout: Checkout) -> Iterator[tuple[str, Session]]:
    runs = []
    for name, messages in checkout.each(r"mcp_servers/.*/messages\.json"):
        asked = {it["call_id"]: it for it in messages if it.get("type") == "function_call"}
        calls = []
        for answer in (it for it in messages if it.get("type") == "function_call_output"):
            request = asked[answer["call_id"]]
            if (arguments := arguments_in(request["arguments"])) is not None:
                text, is_error = mcpmark_result(json.loads(answer["output"]))
                calls.append(Call(request["name"], arguments, text, is_error))
        if calls:
            about = checkout.load(name.replace("messages.json", "meta.json"))
            server = "-".join(name.split("/")[1:3])
            runs.append((about["time"]["start"], server, Session(about["task_name"], calls)))
    for _, server, session in sorted(runs, key=lambda run: run[0]):
        yield server, session


def servers_in(paths: list[Path]) -> dict[str, list[Session]]:
    """Each server's sessions, in the order in which they ran."""
    servers: defaultdict[str, list[Session]] = defaultdict(list)
    for checkout in map(Checkout, paths):
        found = [it for read in (tau_bench, live_mcp_bench, mcpmark) for it in read(checkout)]
        if not found:
            raise SystemExit(f"{checkout.git[-1]} holds none of the three corpora.")
        for server, session in found:
            servers[server] += [session] if session.calls else []
    return {name: own for name, own in servers.items() if len(own) >= MIN_SESSIONS}
