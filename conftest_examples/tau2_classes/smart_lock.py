"""Support for a door lock: the agent manages the account, and the customer holds the device."""

import json
from pathlib import Path

from tau2.environment.db import DB
from tau2.environment.environment import Environment
from tau2.environment.toolkit import ToolKitBase, ToolType, is_tool

POLICY = """You support the owners of smart locks. Look the lock up before you change it.
A lock works when its plan is active, its battery is fresh and it has been restarted since any
new code. Only the customer can touch the device. A code has exactly four digits."""


class Account(DB):
    plan_active: bool = True
    code: str = "1234"


class Device(DB):
    battery_fresh: bool = True
    code: str = "1234"
    account: Account = Account()  # as the device last heard it


class AgentTools(ToolKitBase):
    @is_tool(ToolType.READ)
    def get_lock(self) -> Account:
        """Show the lock's plan and code."""
        return self.db

    @is_tool(ToolType.WRITE)
    def set_plan(self, active: bool) -> str:
        """Start or stop the plan.

        Args:
            active: Whether the plan should be active.
        """
        self.db.plan_active = active
        return "Done."

    @is_tool(ToolType.WRITE)
    def set_code(self, code: str) -> str:
        """Set the door code. It takes effect when the customer restarts the lock.

        Args:
            code: Four digits.
        """
        if not (len(code) == 4 and code.isdigit()):
            raise ValueError("A code has four digits.")
        self.db.code = code
        return "Done."


class CustomerTools(ToolKitBase):
    @is_tool(ToolType.WRITE)
    def replace_battery(self) -> str:
        """Put a fresh battery in the lock."""
        self.db.battery_fresh = True
        return "The light turns green."

    @is_tool(ToolType.WRITE)
    def restart_lock(self) -> str:
        """Restart the lock."""
        self.db.code = self.db.account.code
        return "The lock beeps twice."

    # Methods without @is_tool set a task up, or assert on its end.
    def drain_battery(self) -> None:
        self.db.battery_fresh = False

    def opens_with(self, code: str) -> bool:
        return self.db.battery_fresh and self.db.account.plan_active and self.db.code == code


class LockEnvironment(Environment):
    def sync_tools(self):
        self.user_tools.db.account = self.tools.db.model_copy()


def get_environment():
    """Called for each simulation, and again to grade it, so it must build fresh state."""
    return LockEnvironment("smart_lock", POLICY, AgentTools(Account()), CustomerTools(Device()))


def get_tasks():
    return json.loads(Path(__file__).with_name("tasks.json").read_text("utf-8"))
