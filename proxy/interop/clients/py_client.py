"""Runs a plan with the Python SDK. harness/clients.py describes the plan."""

import json
import sys

import anyio
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client


async def answer_elicitation(context, params):
    return types.ElicitResult(action="accept", content={"name": "operator"})


async def answer_sampling(context, params):
    word = types.TextContent(type="text", text="word")
    return types.CreateMessageResult(role="assistant", model="none", content=word)


async def answer_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///project")])


ANSWERS = {
    "elicitation_callback": answer_elicitation,
    "sampling_callback": answer_sampling,
    "list_roots_callback": answer_roots,
}


def plain(result):
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def call_with_progress(client, step):
    seen = []

    async def note(progress, total, message):
        seen.append(progress)

    result = await client.call_tool(step["name"], step["arguments"], progress_callback=note)
    return {**plain(result), "progress": seen}


async def cancel_at_first_progress(client, step):
    with anyio.CancelScope() as scope:

        async def cancel(progress, total, message):
            scope.cancel()

        return plain(
            await client.call_tool(step["name"], step["arguments"], progress_callback=cancel)
        )
    return {"cancelled": True}


async def listen_during(client, step):
    async with client.listen(tools_list_changed=True) as subscription:
        await client.call_tool(step["name"], {})
        await anext(subscription)
    return {"heard": "tools changed"}


async def run_step(client, step):
    match step["op"]:
        case "list":
            return plain(await client.list_tools())
        case "call":
            return plain(await client.call_tool(step["name"], step["arguments"]))
        case "prompt":
            return plain(await client.get_prompt(step["name"], step["arguments"]))
        case "read":
            return plain(await client.read_resource(step["uri"]))
        case "progress":
            return await call_with_progress(client, step)
        case "cancel":
            return await cancel_at_first_progress(client, step)
        case "listen":
            return await listen_during(client, step)
    raise ValueError(f"unknown step: {step}")


def open_transport(target):
    if target["transport"] == "stdio":
        return StdioServerParameters(command=target["command"], args=target["args"])
    return sse_client(target["url"]) if target["transport"] == "sse" else target["url"]


async def run_connection(connection, mode):
    async with Client(
        open_transport(connection["target"]),
        mode=mode,
        client_info=types.Implementation(name="interop-py", version="0.1.0"),
        **(ANSWERS if connection["interactive"] else {}),
    ) as client:
        results = []
        for step in connection["steps"]:
            try:
                results.append(await run_step(client, step))
            except MCPError as error:
                results.append({"error": {"code": error.code, "message": error.message}})
        return {"protocol_version": client.protocol_version, "results": results}


async def main():
    plan = json.load(sys.stdin)
    output = [await run_connection(each, plan["mode"]) for each in plan["connections"]]
    json.dump(output, sys.stdout)


if __name__ == "__main__":
    anyio.run(main)
