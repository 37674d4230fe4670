"""Arrange trials for solving: in groups with one policy, or in the runs over which a participant learns.

Trials with one row of the design matrix and the same conditions share a policy. A learner has one for every trial.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.errors import InputError
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.pomdp.arrays import arguments
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.task import Task

MAX_POLICY_ENTRIES = 50_000_000


def follows_on(table: pd.DataFrame) -> np.ndarray:
    """Whether each trial has one before it in the same session of the same participant."""
    run = table[[name for name in ("participant", "session") if name in table]]
    return (run == run.shift()).all(axis=1).to_numpy()


def forced_moves(table: pd.DataFrame, horizon: int) -> np.ndarray:
    """`[trial, step]`."""
    return table.reindex(columns=[f"forced_{step + 1}" for step in range(horizon)], fill_value=False).to_numpy(bool)


def runs_of(task: Task, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The trials as a grid `[place in the run, run]`, and whether each entry is real. A short run repeats its last."""
    whole = task.learning is None or task.learning.across_sessions
    follows = follows_on(table[["participant"]] if whole and not task.starts_afresh else table)
    if task.starts_afresh in table:
        follows = follows & (table[task.starts_afresh].diff() == 0).to_numpy()
    starts = np.flatnonzero(~follows)
    lengths = np.diff(starts, append=len(table))
    place = np.arange(lengths.max())[:, None]
    return starts + np.minimum(place, lengths - 1), place < lengths


def group_trials(
    bound: BoundAgent,
    table: pd.DataFrame,
    design_row: np.ndarray,
    varying: Sequence[str],
    fixed: Mapping[str, float],
    previous: np.ndarray | None = None,
    as_fitted: bool = True,
) -> tuple[PolicyFn, TrialGroups, np.ndarray]:
    """The policy function, the groups of trials that share a policy, and each trial's group."""
    bound = bound.current()
    task = bound.task
    seen = task.compiled.needs(*DYNAMICS, "between", "utility", "available", "prior_policy")
    asked = {name for rule in bound.rules for role in rule for name in arguments(role)}
    sees_all = "values" in asked and not bound.format_1
    seen += tuple(name for name in task.compiled.quantities if sees_all or name in asked)
    followed = [
        task.compiled.quantities[name].default for name in seen if name not in {*varying, *fixed, *table.columns}
    ]
    columns = {
        name: table[name].to_numpy(float) for name in task.conditions if name in table and name in (*seen, *followed)
    }
    constants = {name: float(values[0]) for name, values in columns.items() if (values == values[0]).all()}
    conditions = {name: values for name, values in columns.items() if name not in constants}

    if bound.learns:
        grid, real = runs_of(task, table)
        group, first = np.flatnonzero(real)[np.argsort(grid[real])], grid.ravel()
    else:
        keys = pd.DataFrame(
            dict(enumerate([*conditions.values(), *([] if previous is None else previous.T), design_row]))
        )
        group, first = _arrange(keys.groupby(list(keys.columns)).ngroup().to_numpy(), design_row)
    groups = TrialGroups(
        design_row[first],
        {name: values[first] for name, values in conditions.items()},
        None if previous is None else previous[first].T,
    )

    constants |= {name: value for name, value in fixed.items() if name not in varying}
    graph = bound.graph({**constants, **groups.conditions, **dict.fromkeys(varying)}, as_fitted)
    require_affordable(graph, len(first))
    return PolicyFn(bound, graph, tuple(varying), tuple(sorted(constants.items()))), groups, group


def require_affordable(graph: Graph, n_policies: int) -> None:
    if (entries := len(graph) * graph.child.shape[1] * n_policies) > MAX_POLICY_ENTRIES:
        raise InputError(
            f"The study needs {n_policies:,} policies of {len(graph):,} decision nodes: {entries:,} probabilities, "
            f"where the limit is {MAX_POLICY_ENTRIES:,}. Round the conditions and covariates so that more trials "
            "share a policy."
        )


def _arrange(label: np.ndarray, design_row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's group, and a trial that stands for each group.

    Spare groups, which no trial is in, round their number up, so that similar studies share compiled code, and give all
    design rows equally many where that wastes little.
    """

    def rounded_up(count: int) -> int:
        return count + -count % 2 ** max(count.bit_length() - 4, 0)

    first = np.unique(label, return_index=True)[1]
    owner = design_row[first]
    each = np.bincount(owner)
    depth = rounded_up(int(each.max()))
    if not each.all() or depth * len(each) > 1.25 * len(first):
        return label, np.pad(first, (0, rounded_up(len(first)) - len(first)), mode="edge")
    place = pd.Series(owner).groupby(owner).cumcount().to_numpy() * len(each) + owner
    example = np.tile(first[np.unique(owner, return_index=True)[1]], depth)
    example[place] = first
    return place[label], example
