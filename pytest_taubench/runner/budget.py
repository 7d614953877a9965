"""Keeping a run's spending within its budget."""

from pytest_taubench.config.gate_values import Budget
from pytest_taubench.llm.meter import Spend
from pytest_taubench.schema.task import Task
from pytest_taubench.schema.usage import Usage, sum_usage, total_cost, total_tokens


class BudgetTracker:
    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self._spent: Usage = {}
        self._lost_count = False
        self._unsaved: dict[Task, Usage] = {}  # of conversations in flight, so in no file yet

    def add_stored(self, usage: Usage) -> None:
        """Where it cannot see an own agent's requests, a budget counts the other roles."""
        seen: Usage = {role: amounts for role, amounts in usage.items() if not amounts.is_unseen}
        self._spent = sum_usage([self._spent, seen])

    def add_in_flight(self, task: Task, spend: Spend) -> None:
        self._spent = sum_usage([self._spent, spend.usage])
        self._unsaved[task] = sum_usage([self._unsaved.get(task, {}), spend.usage])
        if not spend.is_reported:
            self._lost_count = True

    def take_unsaved(self, task: Task) -> Usage:
        """What this trial has spent since it was last saved. The caller now accounts for it."""
        return self._unsaved.pop(task, {})

    def take_all_unsaved(self) -> Usage:
        return sum_usage([self.take_unsaved(task) for task in list(self._unsaved)])

    def stop_reason(self) -> str | None:
        if self._budget is None:
            return None
        amount = total_tokens(self._spent) if self._budget.in_tokens else total_cost(self._spent)
        if self._lost_count:
            return "a server reported no usage, so the budget cannot be kept"
        if amount is None:
            return (
                "a server reported no usage, or context.record_usage no cost, so the budget "
                "cannot be kept"
            )
        if amount >= self._budget.amount:
            return f"the budget of {self._budget} is spent; raise --taubench-budget"
        return None
