"""tau2's own agent, on the model under test."""

from typing import Any

from pytest_taubench.config import system_prompt
from pytest_taubench.engine.context import Responder, TrialContext
from pytest_taubench.engine.playing import participants
from pytest_taubench.engine.playing.roles import bind_models
from pytest_taubench.schema.roles import ModelRole


class StockAgent:
    def responders(self, trial: TrialContext) -> dict[ModelRole, Responder]:
        return bind_models(trial, calls_only=trial.settings.solo_mode)

    def build(self, trial: TrialContext, tools: list[Any], policy: str, seed: int) -> Any:
        prompt = None
        if template := trial.settings.prompt_template:
            ticket = trial.definition.get("ticket") if trial.settings.solo_mode else None
            prompt = system_prompt.filled(template, policy, ticket)
        return participants.llm_agent(trial, tools, policy, prompt)

    def close(self) -> None:
        pass
