"""Agents by name."""

from importlib import import_module

from pdo_fit.agents.base import Agent
from pdo_fit.errors import require_known

# A built-in agent is a module that defines `AGENT`, and a line here.
_MODULES = [
    "planners.pdo",
    "planners.expected_value",
    "planners.efe",
    "planners.sophisticated",
    "planners.habit",
    "learners.variational",
    "learners.q_learning",
    "learners.win_stay_lose_shift",
]
_AGENTS = [import_module(f"pdo_fit.agents.{module}").AGENT for module in _MODULES]
AGENTS: dict[str, Agent] = {agent.name: agent for agent in _AGENTS}
BUILT_IN = frozenset(AGENTS)


def find_agent(name: str) -> Agent:
    require_known([name], AGENTS, "agent")
    return AGENTS[name]
