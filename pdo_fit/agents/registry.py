"""Agents by name."""

from pdo_fit.agents.base import Agent
from pdo_fit.agents.learners.q_learning import Q_LEARNING
from pdo_fit.agents.learners.variational import VARIATIONAL
from pdo_fit.agents.learners.win_stay_lose_shift import WIN_STAY_LOSE_SHIFT
from pdo_fit.agents.planners.efe import EFE
from pdo_fit.agents.planners.expected_value import EXPECTED_VALUE
from pdo_fit.agents.planners.habit import HABIT
from pdo_fit.agents.planners.pdo import PDO
from pdo_fit.agents.planners.sophisticated import SOPHISTICATED
from pdo_fit.errors import require_known

_PLANNERS = [PDO, EXPECTED_VALUE, EFE, SOPHISTICATED]
AGENTS = {agent.name: agent for agent in [*_PLANNERS, HABIT, VARIATIONAL, Q_LEARNING, WIN_STAY_LOSE_SHIFT]}
BUILT_IN = frozenset(AGENTS)


def find_agent(name: str) -> Agent:
    require_known([name], AGENTS, "agent")
    return AGENTS[name]
