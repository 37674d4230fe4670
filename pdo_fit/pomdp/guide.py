"""What a built-in task says of itself: its suitable agents, a typical study, and its usual picture."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from pdo_fit.pomdp.parameters import Parameter
from pdo_fit.pomdp.task import Task

_SPREAD = 0.3  # of typical people on the link scale, as a share of the width of a parameter's default priors


@dataclass(frozen=True, kw_only=True)
class Picture:
    """A summary of behaviour, as a value against `x`, with a line or a set of bars for each `line`.

    Attributes:
        points: From trials in the order played to rows under their index, with `x`, perhaps `line`, and `counted` or
            `value`. `counted` names the actions, between spaces, whose share of first moves is the value. A row with
            a gap is left out.
    """

    title: str
    x: str
    y: str
    line: str = ""
    kind: Literal["lines", "bars"] = "lines"
    points: Callable[[pd.DataFrame], pd.DataFrame]

    def table(self, trials: pd.DataFrame, chances: pd.DataFrame | None = None) -> pd.DataFrame:
        """The columns `line`, `x`, `value` and `se`: the mean of participants' means, and its standard error.

        With `chances`, each trial's probability of each first move, it is what a model predicts from the real trials
        before. It is empty if the trials lack what the picture needs, or if it is not of first moves and has `chances`.
        """
        trials = trials.reset_index(drop=True)
        points = self.points(trials).dropna()
        points = points[trials["action_1"].notna().to_numpy()[points.index]]
        if "counted" in points:
            shares = pd.get_dummies(trials["action_1"]) if chances is None else chances
            counted = points["counted"].astype(str).str.get_dummies(" ").reindex(columns=shares.columns, fill_value=0)
            points = points.assign(value=(counted.to_numpy() * shares.to_numpy(float)[points.index]).sum(axis=1))
        elif chances is not None:
            points = points[:0]
        points = points.assign(line=points.get("line", ""), participant=trials["participant"].to_numpy()[points.index])
        means = points.groupby(["line", "x", "participant"], observed=True)["value"].mean()
        return means.groupby(["line", "x"], observed=True).agg(value="mean", se="sem").reset_index()


@dataclass(frozen=True, kw_only=True)
class Guide:
    """How a task is usually studied.

    Attributes:
        agents: Those that suit it, the standard one first, each with typical values of its parameters.
        design: A typical design for the task with any options, from the task and a random generator.
        example: The first lines of its usual file.
    """

    agents: Mapping[str, Mapping[str, float]]
    design: Callable[[Task, np.random.Generator], pd.DataFrame]
    picture: Picture | None = None
    example: str = ""

    def truth(
        self, agent: str, parameters: Mapping[str, Parameter], participants: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """People who vary around an agent's typical values. `parameters` are those that it has in the task."""
        people = {"participant": [f"p{number:02}" for number in range(1, participants + 1)]}
        for name, typical in self.agents[agent].items():
            link, sd = parameters[name].link, _SPREAD * parameters[name].spread
            people[name] = link.inverse(rng.normal(link.forward(typical), sd, participants))
        return pd.DataFrame(people)


GUIDES: dict[str, Guide] = {}  # by the task's name


def guide_of(task: Task) -> Guide | None:
    """None for a user's own task, whatever it is called."""
    return GUIDES.get(task.name) if task.compiled.origin else None


def planners(**typical: float) -> dict[str, Mapping[str, float]]:
    """`Guide.agents` for a task in which nothing is learned: PDO, and its rival that plans as if it were perfect."""
    return {"pdo": typical, "expected_value": typical}


def crossed(repeats: int, **levels: list[float]) -> Callable[[Task, np.random.Generator], pd.DataFrame]:
    """`Guide.design` for every combination of some conditions' levels, but for those that the task has set."""

    def design(task: Task, rng: np.random.Generator) -> pd.DataFrame:
        rows = pd.DataFrame({"repeats": [repeats]})
        for name, each in levels.items():
            rows = rows.merge(pd.DataFrame({name: each}), how="cross")
        return rows.drop(columns=[name for name in levels if name in task.settings])

    return design


def in_blocks(trials: pd.DataFrame, size: int) -> pd.Series:
    """For each trial, the number of the last of its block of `size`, counting each participant's trials from 1."""
    return (trials.groupby("participant").cumcount() // size + 1) * size


def previous(trials: pd.DataFrame) -> pd.DataFrame:
    """Each trial's predecessor in its session, with gaps for the first."""
    return trials.groupby([name for name in ("participant", "session") if name in trials], observed=True).shift()
