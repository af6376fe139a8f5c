"""The official Python client, through the gate: official_client.py DIRECTORY. Prints what it sees."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


def taint():
    status = subprocess.check_output(["taintfs", "status", "--json"], text=True)
    return json.loads(status)["taint"]


def secret():
    return Path("restricted/file").read_text()


async def main(directory):
    server = StdioServerParameters(command="taintfs", args=["mcp", "files"], env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            print("error:" if result.is_error else "ok:", result.content[0].text.strip())

        tools = await client.list_tools()
        print("read_text_file" in [tool.name for tool in tools.tools], taint())
        await call("read_text_file", path=f"{directory}/file")
        print(taint())
        await call("write_file", path=f"{directory}/before", content="allowed")
        await call("write_file", path=f"{directory}/after", content=secret())


asyncio.run(main(sys.argv[1]))
