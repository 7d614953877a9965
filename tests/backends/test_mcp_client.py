"""A team's tools behind an MCP server."""

import contextlib
import runpy
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from pydantic import TypeAdapter

from pytest_taubench import Backend
from pytest_taubench.backends.interface import BackendError
from tests.support.backends import GYM, differences, domain_of, player_of
from tests.support.needs import needs
from tests.support.protocols import Say
from tests.support.reuse import keep
from tests.support.runner import until

pytestmark = needs("mcp")
SERVER = Path(__file__).with_name("mcp_gym.py")
ENV = {"PYTHONPATH": str(GYM), "PYTHONDONTWRITEBYTECODE": "1"}
BOOK = "book_class", {"member_id": "m2", "name": "yoga", "day": "2027-01-05"}
GUEST = "add_guest", {"booking_id": "$book_class.id", "name": "Eva"}


def gym_on(path, server):
    code = runpy.run_path(str(GYM / "gym.py"))

    def open_gym():
        database = sqlite3.connect(path)
        code["new_database"]().backup(database)
        database.row_factory = sqlite3.Row
        yield Backend.from_mcp(server, state=code["Gym"](database).dump, env=ENV)
        database.close()

    return open_gym


def test_by_command(tmp_path):
    path = tmp_path / "gym.db"
    player = player_of(gym_on(path, [sys.executable, SERVER, path]))
    with player.opened() as play:
        assert play.call("find_member", {"email": "bo@example.com"}).data["id"] == "m2"
        assert play.call("find_member", {"email": "nobody"}).is_error
        assert "'email' is a required property" in play.call("find_member", {}).text
        derived = TypeAdapter(play.session.tools["change_plan"].function).json_schema()
        assert derived["properties"]["plan"]["enum"] == ["monthly", "annual"]
        booking = play.call(*BOOK).data["id"]
        assert list(player.state_of(play)[0]["bookings"]) == [booking]
        with pytest.raises(BackendError, match="did not answer crash"):
            play.call("crash", {})


def test_an_agent_sees_the_marks_that_the_teams_server_gives(tmp_path, server):
    def hook(context):
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        accept = {"Accept": "application/json, text/event-stream"}
        listed = httpx2.post(context.mcp_url, json=listing, headers=accept, verify=False).json()
        marks.update({tool["name"]: tool.get("annotations") for tool in listed["result"]["tools"]})
        return lambda text: "No."

    marks, path = {}, tmp_path / "gym.db"
    gym = gym_on(path, [sys.executable, SERVER, path])
    server.when("user", Say("###STOP###"))
    tasks = "- {id: idle, customer: Say hello., actions: []}"
    keep(server, hook=hook, domain=domain_of(gym, tasks, tmp_path).declared)
    assert (marks["crash"], marks["change_plan"]) == ({"destructiveHint": True}, None)


def test_by_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    path = tmp_path / "gym.db"
    gym = gym_on(path, f"http://127.0.0.1:{port}/mcp")
    with pytest.raises(BackendError, match="the MCP server cannot be reached"):
        player_of(gym).open()
    with contextlib.ExitStack() as cleanup:
        command = [sys.executable, SERVER, path, str(port)]
        cleanup.callback(cleanup.enter_context(subprocess.Popen(command, env=ENV)).kill)
        until(is_up)
        assert differences(gym, [BOOK, GUEST]) == []
        assert len(differences(gym, [BOOK, GUEST], [BOOK])) == 1
        domain = domain_of(gym, (GYM / "tasks.yaml").read_text(), tmp_path)
        assert domain.flaws(domain.definitions("base")[:1], is_parallel=False) == {}


def test_a_command_that_fails_says_what_it_printed():
    command = [sys.executable, "-c", "import os; exit('no licence ' + os.environ['CRM_API_KEY'])"]
    failing = Backend.from_mcp(command, state=dict, env={"CRM_API_KEY": "made-up-value-1"})
    with pytest.raises(BackendError, match=r"cannot be reached .* It said: no licence \*\*\*"):
        player_of(lambda: failing).open()
