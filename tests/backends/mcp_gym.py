"""The example gym as an MCP server, on the SQLite file that its first argument names."""

import os
import sqlite3
import sys

from gym import Gym
from mcp.server.mcpserver import MCPServer

database = sqlite3.connect(sys.argv[1], isolation_level=None, check_same_thread=False)
database.row_factory = sqlite3.Row
gym, server = Gym(database), MCPServer("gym")
for tool in (gym.find_member, gym.change_plan, gym.book_class, gym.add_guest, gym.open_ticket):
    server.add_tool(tool)


@server.tool()
def crash() -> str:
    os._exit(1)


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
