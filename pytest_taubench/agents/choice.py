"""Which agent a run plays."""

from pytest_taubench.agents.own import AgentFactory, OwnAgent
from pytest_taubench.agents.scripted import ScriptedAgent
from pytest_taubench.agents.stock import StockAgent
from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.play import Agent


def choose_agent(settings: Settings, own: AgentFactory | None) -> Agent:
    if settings.built_in:
        return ScriptedAgent(settings.built_in)
    if own:
        return OwnAgent(own)
    return StockAgent()
