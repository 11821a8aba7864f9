"""An agent on the Python SDK that retries whatever fails, once. Usage: TOOL ARGUMENTS"""

import json
import os
import sys

import anyio
from mcp import Client, types


async def answer_elicitation(context, params):
    return types.ElicitResult(action="accept", content={"name": "operator"})


async def call():
    url = os.environ["MCPBLAME_DRILL_URL"]
    async with Client(url, mode="auto", elicitation_callback=answer_elicitation) as client:
        with anyio.fail_after(3):
            result = await client.call_tool(sys.argv[1], json.loads(sys.argv[2]))
    if result.is_error:
        raise RuntimeError(result.content[0].text)


async def main():
    try:
        await call()
    except Exception:
        await call()


if __name__ == "__main__":
    anyio.run(main)
