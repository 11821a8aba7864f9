"""The sample server on the Python SDK. Usage: py_server.py stdio|http|sse"""

import json
import os
import socket
import sys
import threading
from collections import defaultdict

import anyio
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.message import ServerMessageMetadata

NAME_FORM = {
    "message": "Which name?",
    "requestedSchema": {
        "type": "object",
        "properties": {"name": {"type": "string"}},
        "required": ["name"],
    },
}

server = MCPServer("sample-py", version="3.3.0", log_level="CRITICAL")
cancellations: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)


@server.tool()
def echo(message: str) -> str:
    return f"Echo: {message}"


@server.tool()
def explode(reason: str) -> str:
    # The SDK hides the text of any other exception from the client.
    raise ToolError(f"the shelf collapsed under {reason}")


@server.tool()
async def count(steps: int, ctx: Context) -> str:
    for step in range(1, steps + 1):
        await ctx.report_progress(step, steps)
    return "counted"


@server.tool()
async def hang(key: str, ctx: Context) -> str:
    try:
        # The progress tells the client that the call is running, and can now be cancelled.
        await ctx.report_progress(1, 2)
        await anyio.sleep_forever()
    finally:
        cancellations[key].set()


@server.tool()
async def await_cancel(key: str) -> str:
    await cancellations[key].wait()
    return "saw the cancel"


@server.tool()
async def ask(ctx: Context) -> str:
    async def send(request, result_type):
        related = ServerMessageMetadata(related_request_id=ctx.request_id)
        return await ctx.session.send_request(request, result_type, metadata=related)

    prompt = {"role": "user", "content": {"type": "text", "text": "Say a word"}}
    sampling = types.CreateMessageRequest(params={"messages": [prompt], "maxTokens": 5})
    form = await send(types.ElicitRequest(params=NAME_FORM), types.ElicitResult)
    sample = await send(sampling, types.CreateMessageResult)
    roots = await send(types.ListRootsRequest(), types.ListRootsResult)
    return f"{form.content['name']} {sample.content.text} {roots.roots[0].uri}"


@server.tool()
def confirm(action: str, ctx: Context) -> str | types.InputRequiredResult:
    if ctx.input_responses:
        return f"{action} confirmed by {ctx.input_responses['who'].content['name']}"
    return types.InputRequiredResult(input_requests={"who": types.ElicitRequest(params=NAME_FORM)})


@server.tool()
async def change_tools(ctx: Context) -> str:
    await ctx.notify_tools_changed()
    return "changed"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


@server.resource("note://welcome")
def welcome() -> str:
    return "Welcome"


def exit_with_stdin() -> None:
    """The test holds our stdin, so we cannot outlive it."""
    sys.stdin.read()
    os._exit(0)


def serve_http(app) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(json.dumps({"port": listener.getsockname()[1]}), flush=True)
    threading.Thread(target=exit_with_stdin, daemon=True).start()
    # Closing idle connections would race with a proxy that is about to reuse one.
    config = uvicorn.Config(app, log_level="error", timeout_keep_alive=3600)
    uvicorn.Server(config).run(sockets=[listener])


if __name__ == "__main__":
    if sys.argv[1] == "stdio":
        server.run()
    else:
        serve_http(server.sse_app() if sys.argv[1] == "sse" else server.streamable_http_app())
