"""The ways in which predictive checks split the decisions: by condition, over time, and by the trial before."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.agents.policy import history_text
from pdo_fit.likelihood.grouping import follows_on
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.pomdp.compiled import History

_BLOCKS = 5  # twice as many for a learner
_MOST_VALUES = 6  # a condition with more is cut into thirds
_MOST_COMBINATIONS = 16  # with more, conditions are taken one at a time

DESCRIPTIONS = {
    "condition": "at each decision node, by condition",
    "time": "over the course of the experiment",
    "previous": "after each choice and outcome at the same move of the previous trial",
    "previous_end": "after each last choice and outcome of the previous trial",
}


class View(NamedTuple):
    """Each decision's place (`node`) and `level`. A decision whose level is missing is left out."""

    name: str
    node: pd.Categorical
    level: pd.Categorical


def views(conditioned: ConditionedModel) -> list[View]:
    made, table, task = conditioned.likelihood.decisions, conditioned.data.table, conditioned.spec.bound.task
    node = pd.Categorical.from_codes(made.node, node_labels(conditioned))
    move = pd.Categorical.from_codes(made.step, [f"move {step + 1}" for step in range(task.horizon)])
    by_person = table.groupby("participant", sort=False)["trial"]
    n_blocks = _BLOCKS * (1 + conditioned.spec.bound.learns)
    block = (by_person.cumcount() * n_blocks // by_person.transform("size")).to_numpy()
    blocks = [f"{100 * i // n_blocks}–{100 * (i + 1) // n_blocks}%" for i in range(n_blocks)]

    steps = range(1, task.horizon + 1)
    actions = conditioned.data._codes("action", tuple(task.actions), steps)
    seen = conditioned.data._codes("observation", tuple(task.observations), steps)
    moves = np.where((actions >= 0) & (seen >= 0), actions * len(task.observations) + seen, -1)
    before = np.where(follows_on(table)[:, None], np.roll(moves, 1, axis=0), -1)
    last = before[np.arange(len(before)), ((before >= 0).sum(axis=1) - 1).clip(0)]
    outcomes = [f"{action}:{observation}" for action in task.actions for observation in task.observations]

    found = [View("condition", node, level[made.trial]) for level in _conditions(conditioned)]
    found.append(View("time", node, pd.Categorical.from_codes(block[made.trial], blocks)))
    found.append(View("previous", move, pd.Categorical.from_codes(before[made.trial, made.step], outcomes)))
    if task.horizon > 1:
        found.append(View("previous_end", move, pd.Categorical.from_codes(last[made.trial], outcomes)))
    return found


def _conditions(conditioned: ConditionedModel) -> list[pd.Categorical]:
    """Each trial's level of the conditions and predictors: of all of them together, or of each in turn."""
    table = conditioned.data.table
    names = dict.fromkeys(
        [*conditioned.likelihood.conditions, *(variable.column for variable in conditioned.regression.codings)]
    )
    splits = []
    for name in names:
        values = table[name]
        if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_VALUES:
            values = pd.qcut(values, 3, duplicates="drop", precision=2)
        levels = pd.Categorical(values)
        splits.append(
            levels.rename_categories(
                [f"{name}={each:.12g}" if isinstance(each, float) else f"{name}={each}" for each in levels.categories]
            )
        )
    if not splits:
        return [pd.Categorical.from_codes(np.zeros(len(table), int), ["all trials"])]
    codes = pd.DataFrame({i: split.codes for i, split in enumerate(splits)})
    combination = codes.groupby(list(codes.columns)).ngroup().to_numpy()
    if combination.max() >= _MOST_COMBINATIONS:
        return splits
    examples = np.unique(combination, return_index=True)[1]
    return [pd.Categorical.from_codes(combination, [", ".join(split[row] for split in splits) for row in examples])]


def node_labels(conditioned: ConditionedModel) -> list[str]:
    """Each node's step, and the commonest way in which the data reach it: `move 2 after cue:cue_left or the like`."""
    task, graph = conditioned.spec.bound.task, conditioned.likelihood.graph
    made, traffic = conditioned.likelihood.decisions, np.zeros(graph.child.shape[:2])
    np.add.at(traffic, (made.node, made.action), 1)
    histories: dict[int, History] = {0: ()}
    merged = np.bincount(graph.root[graph.root >= 0], minlength=len(graph)) > 1
    if task.first_observation is not None:
        histories = {
            node: ((None, seen),) for seen, node in reversed(list(zip(task.observations, graph.root, strict=True)))
        }
    for start, end in zip(graph.offsets, graph.offsets[1:], strict=False):
        edges = np.argwhere(graph.child[start:end] >= 0) + np.array([start, 0, 0])
        for node, action, seen in edges[np.argsort(-traffic[edges[:, 0], edges[:, 1]], kind="stable")]:
            child = graph.child[node, action, seen]
            merged[child] |= child in histories or merged[node]
            histories.setdefault(child, (*histories[node], (task.actions[action], task.observations[seen])))
    steps = np.searchsorted(graph.offsets, np.arange(len(graph)), side="right")
    labels = []
    for node, step in enumerate(steps):
        label = f"move {step} after {history_text(histories[node])}" if histories[node] else f"move {step}"
        labels.append(f"{label} or the like" if merged[node] else label)
    return labels
