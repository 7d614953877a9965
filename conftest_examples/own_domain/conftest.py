"""A domain of your own: plain methods on SQLite, graded by what becomes of the database.

pytest --taubench-category=gym --taubench-model=oracle
"""

from pathlib import Path

from gym import Gym, new_database

from pytest_taubench import Backend, Domain

HERE = Path(__file__).parent


def open_gym():
    gym = Gym(new_database())
    tools = [gym.find_member, gym.change_plan, gym.book_class, gym.add_guest, gym.open_ticket]
    yield Backend(tools=tools, state=gym.dump)
    gym.close()


def pytest_taubench_domains():
    files = {"policy": HERE / "policy.md", "tasks": HERE / "tasks.yaml"}
    return [Domain("gym", **files, backend=open_gym, ignore=["tickets.*.summary"])]
