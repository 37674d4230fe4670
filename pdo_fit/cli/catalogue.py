"""What the built-in tasks and agents say of themselves, as rows of text for `pdo-fit tasks` and `pdo-fit agents`."""

import inspect
import re
import sys
from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from pdo_fit.agents.bound import bind
from pdo_fit.agents.registry import STANDARD
from pdo_fit.data.choices import payoff_columns
from pdo_fit.model.defaults import open_parameters
from pdo_fit.model.specification import Specification
from pdo_fit.pomdp.guide import GUIDES
from pdo_fit.pomdp.parameters import Quantity
from pdo_fit.pomdp.task import Task
from pdo_fit.tasks import built_in


def rules(name: str) -> list[str]:
    """The paragraphs that open a task's docstring. The first is one sentence."""
    return _paragraphs(re.split(r"\n(?:Args|Returns):\n", inspect.getdoc(built_in(name)) or "")[0])


def of_task(name: str) -> dict[str, str]:
    task = built_in(name)()
    facts = {
        "columns": ", ".join(columns(task)),
        "actions": ", ".join(task.actions),
        "observations": ", ".join(task.observations),
        "options": ", ".join(f"{each} ({_text(value)})" for each, value in (task.compiled.options or {}).items()),
        "conditions": _with_defaults(task.conditions),
        "parameters": _with_defaults(task.parameters),
        "agents": ", ".join(GUIDES[name].agents),
    }
    return {label: text for label, text in facts.items() if text}


def columns(task: Task) -> list[str]:
    """Those of the task's usual file, or else our own that a file must have."""
    if example := GUIDES[task.name].example:
        return example.partition("\n")[0].split(",")
    needed = [name for name, each in task.conditions.items() if each.required]
    start = ["observation_0"] * (task.first_observation is not None)
    moves = [f"{kind}_{step}" for step in range(1, task.horizon + 1) for kind in ("action", "observation")]
    moves = moves if len(moves) <= 4 else [*moves[:2], "…", *moves[-2:]]
    return ["participant", "trial", *needed, *start, *moves, *payoff_columns(task)]


def free_by_default(name: str) -> dict[str, list[str]]:
    """For each agent that suits a task, what a fit estimates unless the data cannot identify it."""
    task = built_in(name)()
    specs = {agent: Specification(bind(task, STANDARD[agent])) for agent in GUIDES[name].agents}
    return {agent: list(dict.fromkeys(open_parameters(spec))) for agent, spec in specs.items()}


def of_agent(name: str) -> dict[str, str]:
    agent = STANDARD[name]
    free = [each for each in agent.parameters if each in (*agent.free, *agent.free_if_identified)]
    facts = {
        "free": ", ".join(free),
        "fixed": _with_defaults({each: value for each, value in agent.parameters.items() if each not in free}),
        "options": ", ".join(f"{each} ({value})" for each, value in agent.options.items()),
        "usual in": ", ".join(task for task, guide in sorted(GUIDES.items()) if name in guide.agents),
    }
    return {label: text for label, text in facts.items() if text}


def about_agent(name: str) -> list[str]:
    """The paragraphs of the docstring of the agent's module."""
    modules = (module for path, module in sys.modules.items() if path.startswith("pdo_fit.agents."))
    return _paragraphs(next(each.__doc__ or "" for each in modules if getattr(each, "AGENT", None) is STANDARD[name]))


def _paragraphs(text: str) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n")]


def _with_defaults(quantities: Mapping[str, Quantity]) -> str:
    return ", ".join(
        name if getattr(each, "required", False) else f"{name} ({_text(each.default)})"
        for name, each in quantities.items()
    )


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def show(name: str, paragraphs: Iterable[str], facts: Mapping[str, str]) -> None:
    console, grid = Console(), Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in facts.items():
        grid.add_row(label, Text(text))
    console.print(Text(name, "bold"))
    console.print(Padding(Text("\n\n".join(paragraphs).replace("`", "")), (0, 0, 0, 2), expand=False))
    console.print(Padding(grid, (0, 0, 1, 2), expand=False))
