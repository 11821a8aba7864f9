"""Runs a command in a new network namespace, with a scripted model and an npm registry on loopback.

    sandbox.py PLAN.json COMMAND...

The plan has `steps`, each a tool and its arguments; `registry`, a folder of tarballs; `beside`,
commands that run meanwhile; and `requests`, a file that gets what the model was asked. The model
keeps no state: to a request with N results of tools it answers with step N, and then with text.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import tarfile
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 18000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PLAN = json.loads(Path(sys.argv[1]).read_text())
USAGE = {"input_tokens": 1, "output_tokens": 1}


def objects(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects(inner)


def next_call(request, is_result):
    """The tool as this client offers it, its namespace, and the arguments."""
    done = sum(1 for it in objects(request) if is_result(it))
    if done >= len(PLAN["steps"]):
        return None
    tool, arguments = PLAN["steps"][done]
    for outer in objects(request.get("tools", [])):
        for offered in outer.get("tools", [outer]):
            if str(offered.get("name")).endswith(tool):
                namespace = None if offered is outer else outer["name"]
                return f"call_{done}", offered["name"], namespace, arguments
    return None


def anthropic(request):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if call := next_call(request, lambda it: it.get("type") == "tool_result"):
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[3])}
    message = {"id": f"msg_{len(request['messages'])}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": USAGE}
    reason = "tool_use" if call else "end_turn"
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": USAGE},
        {"type": "message_stop"},
    ]


def responses(request):
    content = [{"type": "output_text", "text": "done"}]
    item = {"type": "message", "role": "assistant", "content": content}
    if call := next_call(request, lambda it: it.get("type") == "function_call_output"):
        item = {"type": "function_call", "call_id": call[0], "name": call[1]}
        item |= {"namespace": call[2], "arguments": json.dumps(call[3])}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def gemini(request):
    call = next_call(request, lambda it: "functionResponse" in it)
    part = {"functionCall": {"name": call[1], "args": call[3]}} if call else {"text": "done"}
    content = {"role": "model", "parts": [part]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


def chat(request):
    delta = {"role": "assistant", "content": "done"}
    if call := next_call(request, lambda it: it.get("role") == "tool"):
        function = {"name": call[1], "arguments": json.dumps(call[3])}
        delta = {"tool_calls": [{"index": 0, "id": call[0], "function": function}]}
    reason = "tool_calls" if call else "stop"
    return [{"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}]


MODELS = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    "/completions": chat,
}


def packument(name):
    versions, times = {}, {}
    for path in sorted(Path(PLAN["registry"]).glob(f"{name}-*.tgz")):
        with tarfile.open(path) as tarball:
            manifest = json.load(tarball.extractfile("package/package.json"))
        dist = {"tarball": f"http://127.0.0.1:{PORT}/{path.name}"}
        versions[manifest["version"]] = manifest | {"dist": dist}
        times[manifest["version"]] = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()
    tags = {"latest": max(versions, default=None)}
    return versions and {"name": name, "versions": versions, "time": times, "dist-tags": tags}


class Handler(BaseHTTPRequestHandler):
    def reply(self, kind, body):
        self.send_response(200 if body else 404)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        name = Path(self.path).name
        if name.endswith(".tgz"):
            return self.reply("application/gzip", (Path(PLAN["registry"]) / name).read_bytes())
        found = name and packument(name)
        self.reply("application/json", json.dumps(found).encode() if found else b"")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        model = next((MODELS[it] for it in MODELS if self.path.split("?")[0].endswith(it)), None)
        if model:
            with open(PLAN["requests"], "ab") as requests:
                requests.write(body + b"\n")
        events = model(json.loads(body)) if model else []
        lines = (
            (f"event: {it['type']}\n" if "type" in it else "") + f"data: {json.dumps(it)}\n\n"
            for it in events
        )
        self.reply("text/event-stream", "".join(lines).encode())

    def log_message(self, *_):
        pass


def main():
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    beside = [subprocess.Popen(it, **pipes) for it in PLAN["beside"]]
    try:
        for process in beside:
            process.stdout.readline()
        sys.exit(subprocess.run(sys.argv[2:], stdin=subprocess.DEVNULL).returncode)
    finally:
        for process in beside:
            process.kill()


main()
