"""The example gym as an MCP server, on the SQLite file that its first argument names."""

import os
import sqlite3
import sys

from gym import Gym
from mcp.types import ToolAnnotations

address = {"host": "127.0.0.1", "port": int(sys.argv[2])} if len(sys.argv) > 2 else {}
try:
    from mcp.server.mcpserver import MCPServer

    server, to_run = MCPServer("gym"), address
except ImportError:  # mcp 1
    from mcp.server.fastmcp import FastMCP

    server, to_run = FastMCP("gym", **address), {}

database = sqlite3.connect(sys.argv[1], isolation_level=None, check_same_thread=False)
database.row_factory = sqlite3.Row
gym = Gym(database)
for tool in (gym.find_member, gym.change_plan, gym.book_class, gym.add_guest, gym.open_ticket):
    server.add_tool(tool)


@server.tool(annotations=ToolAnnotations.model_validate({"destructiveHint": True}))
def crash() -> str:
    os._exit(1)


server.run("streamable-http" if address else "stdio", **to_run)
