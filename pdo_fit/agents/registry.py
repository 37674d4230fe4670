"""Agents by name."""

from pdo_fit.agents.agent import Agent
from pdo_fit.agents.pdo import PDO
from pdo_fit.errors import require_known

AGENTS = {agent.name: agent for agent in [PDO]}


def find_agent(name: str) -> Agent:
    require_known([name], AGENTS, "agent")
    return AGENTS[name]
