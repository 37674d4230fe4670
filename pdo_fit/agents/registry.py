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
    "learners.dual_rate",
    "learners.kalman",
    "learners.hybrid",
    "learners.pavlovian",
    "learners.prospect_valence",
    "learners.working_memory",
    "learners.sequential_risk",
]
_AGENTS = [import_module(f"pdo_fit.agents.{module}").AGENT for module in _MODULES]
STANDARD: dict[str, Agent] = {agent.name: agent for agent in _AGENTS}
AGENTS = dict(STANDARD)  # and the user's own, which take the place of a standard one of the same name
# These names always mean the standard agents, so what is stored needs no mark to say so.
BUILT_IN = (
    "pdo",
    "expected_value",
    "efe",
    "sophisticated",
    "habit",
    "variational",
    "q_learning",
    "win_stay_lose_shift",
)


def find_agent(name: str) -> Agent:
    require_known([name], AGENTS, "agent")
    return AGENTS[name]


def mark_of(agent: Agent) -> dict[str, bool]:
    """What to store beside an agent's name, to tell a standard agent from a user's of that name."""
    return {"standard": True} if agent.name not in BUILT_IN and agent is STANDARD.get(agent.name) else {}


def stored_agent(name: str, standard: bool) -> Agent | None:
    """The agent that was stored with or without that mark. None if it was the user's own, and is not registered."""
    if standard or name in BUILT_IN:
        return STANDARD.get(name)
    return None if AGENTS.get(name) is STANDARD.get(name) else AGENTS.get(name)
