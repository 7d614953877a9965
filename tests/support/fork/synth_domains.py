"""Six domains that the fork's registry adds. This file becomes `tau2.domains.synth`."""

import functools
from pathlib import Path

import yaml
from tau2.data_model.tasks import Task
from tau2.environment.db import DB
from tau2.environment.environment import Environment
from tau2.environment.toolkit import ToolKitBase, ToolType, is_tool
from tau2.utils import load_file
from tau2.utils.utils import DATA_DIR

DOMAINS = DATA_DIR / "tau2" / "domains"
PLAIN = ("library", "fitness_gym", "tech_support", "cloud_incident_response", "daily_planner")


class Records(DB):
    renewed: tuple[str, ...] = ()


class Desk(ToolKitBase):
    @is_tool(ToolType.WRITE)
    def renew(self, item: str) -> str:
        """Renew an item."""
        self.db.renewed += (item,)
        return "Renewed."


class Station(DB):
    is_enabled: bool = False
    is_charging: bool = False


class Car(DB):
    is_plugged_in: bool = False
    display: str = ""


class Operator(ToolKitBase):
    def bind_user_db(self, car):
        self.car = car

    @is_tool(ToolType.WRITE)
    def enable_station(self) -> str:
        """Enable the station, which needs a car to be plugged in."""
        if not self.car.is_plugged_in:
            raise ValueError("No car is plugged in.")
        self.db.is_enabled = True
        return "Enabled."


class Driver(ToolKitBase):
    @is_tool(ToolType.WRITE)
    def plug_in(self) -> str:
        """Plug the car in."""
        self.db.is_plugged_in = True
        return "Click."

    def shows(self, text: str) -> bool:
        return self.db.display == text


class Charging(Environment):
    def sync_tools(self):
        displays = yaml.safe_load(Path(__file__).with_name("displays.yaml").read_text())
        station, car = self.tools.db, self.user_tools.db
        station.is_charging = station.is_enabled and car.is_plugged_in
        car.display = displays["charging" if station.is_charging else "idle"]


def plain_environment(name, solo_mode=False):
    return Environment(name, (DOMAINS / name / "policy.md").read_text(), Desk(Records()))


def charging_environment(solo_mode=False):
    operator, driver = Operator(Station()), Driver(Car())
    operator.bind_user_db(driver.db)
    return Charging("ev_charging_support", "Get the car to charge.", operator, driver)


def get_splits(name):
    path = DOMAINS / name / "split_tasks.json"
    return load_file(path) if path.exists() else None


def get_tasks(name, task_split_name="base"):
    [path] = (DOMAINS / name).glob("tasks*.json")
    listed, splits = load_file(path), get_splits(name)
    tasks = map(Task.model_validate, listed["tasks"] if isinstance(listed, dict) else listed)
    return [task for task in tasks if splits is None or task.id in splits[task_split_name]]


def register(registry):
    environments = {name: functools.partial(plain_environment, name) for name in PLAIN}
    for name, build in (environments | {"ev_charging_support": charging_environment}).items():
        registry.register_domain(build, name)
        splits = functools.partial(get_splits, name)
        registry.register_tasks(functools.partial(get_tasks, name), name, get_task_splits=splits)
