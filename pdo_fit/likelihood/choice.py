"""The likelihood on counts.

Trials of one profile under the same conditions share one policy. Such a set is a *cell*, and the counts of each
(decision node, action) in each cell are sufficient. For a learner every trial is a cell.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.learners.scan import TrialData, TrialPosterior
from pdo_fit.data.choices import NONE, Choices
from pdo_fit.errors import InputError
from pdo_fit.jit import jit
from pdo_fit.likelihood.grouping import follows_on, forced_moves, record_of, runs_of
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.likelihood.unforeseen import unforeseen
from pdo_fit.planning.belief_graph import IMPOSSIBLE, Graph
from pdo_fit.pomdp.arrays import arguments
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.parameters import Array

MAX_POLICY_ENTRIES = 50_000_000


class Decisions(NamedTuple):
    """Every move that was a choice: not forced, and not the only action on offer. Each array is `[decision]`."""

    trial: np.ndarray
    step: np.ndarray
    cell: np.ndarray
    node: np.ndarray
    action: np.ndarray


@dataclass(frozen=True, eq=False)
class Likelihood:
    policy_fn: PolicyFn
    cells: TrialGroups
    cell: np.ndarray  # [trial]
    decisions: Decisions
    counts: np.ndarray  # [node, action, cell]

    @property
    def counts_by_level(self) -> list[np.ndarray]:
        return np.split(self.counts, self.policy_fn.graph.offsets[1:-1])

    def by_trial(self, natural: Array) -> Array:
        """The log-likelihood of each trial, for the varying parameters' values `[parameter, profile]`."""
        return _by_trial(self.policy_fn, len(self.cell), natural, self.cells, self.decisions)


@partial(jax.jit, static_argnums=(0, 1))
def _by_trial(policy_fn: PolicyFn, n_trials: int, natural: Array, cells: TrialGroups, made: Decisions) -> Array:
    return (
        jnp.zeros(n_trials).at[made.trial].add(policy_fn.log_policy(natural, cells)[made.node, made.action, made.cell])
    )


def group_cells(
    bound: BoundAgent,
    table: pd.DataFrame,
    profile: np.ndarray,
    varying: Sequence[str],
    fixed: Mapping[str, float],
    previous: np.ndarray | None = None,
    as_fitted: bool = True,
) -> tuple[PolicyFn, TrialGroups, np.ndarray]:
    """Group trials into cells. Returns the kernel, the cells and each trial's cell."""
    bound = bound.current()
    task = bound.task
    seen = task.compiled.needs(*DYNAMICS, "between", "utility", "available", "prior_policy")
    asked = {name for role in bound.rule or () for name in arguments(role)}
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
        cell, first = np.flatnonzero(real)[np.argsort(grid[real])], grid.ravel()
    else:
        keys = pd.DataFrame(dict(enumerate([*conditions.values(), *([] if previous is None else previous.T), profile])))
        cell, first = _arrange(keys.groupby(list(keys.columns)).ngroup().to_numpy(), profile)
    cells = TrialGroups(
        profile[first],
        {name: values[first] for name, values in conditions.items()},
        None if previous is None else previous[first].T,
    )

    constants |= {name: value for name, value in fixed.items() if name not in varying}
    graph = bound.graph({**constants, **cells.conditions, **dict.fromkeys(varying)}, as_fitted)
    require_affordable(graph, len(first))
    return PolicyFn(bound, graph, tuple(varying), tuple(sorted(constants.items()))), cells, cell


def require_affordable(graph: Graph, n_policies: int) -> None:
    if (entries := len(graph) * graph.child.shape[1] * n_policies) > MAX_POLICY_ENTRIES:
        raise InputError(
            f"The study needs {n_policies:,} policies of {len(graph):,} decision nodes: {entries:,} probabilities, "
            f"where the limit is {MAX_POLICY_ENTRIES:,}. Round the conditions and covariates so that more trials "
            "share a policy."
        )


def _arrange(group: np.ndarray, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's cell, and a trial that stands for each cell.

    Spare cells, which no trial is in, round their number up, so that similar studies share compiled code, and give all
    profiles equally many where that wastes little.
    """

    def rounded_up(count: int) -> int:
        return count + -count % 2 ** max(count.bit_length() - 4, 0)

    first = np.unique(group, return_index=True)[1]
    owner = profile[first]
    each = np.bincount(owner)
    depth = rounded_up(int(each.max()))
    if not each.all() or depth * len(each) > 1.25 * len(first):
        return group, np.pad(first, (0, rounded_up(len(first)) - len(first)), mode="edge")
    place = pd.Series(owner).groupby(owner).cumcount().to_numpy() * len(each) + owner
    example = np.tile(first[np.unique(owner, return_index=True)[1]], depth)
    example[place] = first
    return place[group], example


def is_sticky(varying: Sequence[str], fixed: Mapping[str, float]) -> bool:
    return "stickiness" in varying or bool(fixed.get("stickiness"))


def likelihood_of(
    bound: BoundAgent, data: Choices, profile: np.ndarray, varying: Sequence[str], fixed: Mapping[str, float]
) -> Likelihood:
    """Count the choices in `data`.

    `profile[trial]` says which trials share their values of the `varying` parameters.
    """
    task, table = bound.task, data.table
    actions = data._codes("action", tuple(task.actions), range(1, task.horizon + 1))
    forced = forced_moves(table, task.horizon)
    previous = None
    if is_sticky(varying, fixed):
        previous = np.where(follows_on(table)[:, None], np.roll(np.where(forced, NONE, actions), 1, axis=0), NONE)
    policy_fn, cells, cell = group_cells(bound, table, profile, varying, fixed, previous)

    nodes = _walk(policy_fn, data, actions)
    if bound.learns:
        cells = cells._replace(record=record_for(policy_fn, data, *runs_of(task, table)))
    trial, step = np.nonzero((actions != NONE) & ~forced)
    open_choice = availability(policy_fn, cells).sum(axis=1)[nodes[trial, step], cell[trial]] > 1
    trial, step = trial[open_choice], step[open_choice]
    made = Decisions(trial, step, cell[trial], nodes[trial, step], actions[trial, step])
    shape = (len(policy_fn.graph), len(task.actions), len(cells.profile))
    counts = np.bincount(np.ravel_multi_index((made.node, made.action, made.cell), shape), minlength=np.prod(shape))
    likelihood = Likelihood(policy_fn, cells, cell, made, counts.reshape(shape).astype(float))
    if not bound.format_1:
        require_foreseen(likelihood, data)
    return likelihood


def record_for(policy_fn: PolicyFn, data: Choices, trials: np.ndarray, real: np.ndarray) -> TrialData:
    task = policy_fn.bound.task
    actions = data._codes("action", tuple(task.actions), range(1, task.horizon + 1))
    seen = data._codes("observation", tuple(task.observations), range(task.horizon + 1))
    return record_of(
        actions, forced_moves(data.table, task.horizon), seen, _walk(policy_fn, data, actions), trials, real
    )


def require_possible(likelihood: Likelihood, data: Choices) -> None:
    """Refuse a trial that a planning learner would have been sure could not happen."""
    policy_fn, cells = likelihood.policy_fn, likelihood.cells
    if cells.record is None or policy_fn.bound.rule:
        return
    rng = np.random.default_rng(0)
    point = [policy_fn.bound.parameters[name].generic(rng, 1) for name in policy_fn.varying]
    natural = np.tile(np.reshape(point, (-1, 1)), cells.profile.max() + 1)
    if (rows := np.flatnonzero(np.asarray(_ruled_out(policy_fn, natural, cells))[likelihood.cell])).size:
        raise InputError(
            f"{data._where(int(rows[0]))}: after the trials before it, the agent is sure that this trial cannot happen "
            f"({rows.size:,} such trials). Keep its hazard above 0, and give every possible outcome a starting count."
        )


@partial(jit, static_argnums=0)
def _ruled_out(policy_fn: PolicyFn, natural: Array, cells: TrialGroups) -> Array:
    memory = policy_fn.memory(natural, cells)
    assert memory and cells.record
    record = cells.record.flat()
    lesson = TrialPosterior(policy_fn.bound, policy_fn.graph, policy_fn.values(natural, cells), memory, record)
    return ~record.missed & (sum(each == 0 for each in lesson.smoothed.evidence) > 0)


def availability(policy_fn: PolicyFn, cells: TrialGroups) -> np.ndarray:
    """`[node, action, cell]`: whether the action is on offer."""
    values = policy_fn.bound.complete({**dict(policy_fn.constants), **cells.conditions})
    masks = zip(policy_fn.graph.levels, policy_fn.bound.available(policy_fn.graph, values), strict=True)
    return np.concatenate(
        [np.broadcast_to(mask, (*level.child.shape[:2], len(cells.profile))) for level, mask in masks]
    )


def _walk(policy_fn: PolicyFn, data: Choices, actions: np.ndarray) -> np.ndarray:
    """`[trial, step]`: the node at which each move was made."""
    task, graph = policy_fn.bound.task, policy_fn.graph
    seen = data._codes("observation", tuple(task.observations), range(task.horizon + 1))
    nodes = np.zeros(actions.shape, int)
    node = graph.root[seen[:, 0] if task.first_observation is not None else np.zeros(len(data), int)]
    for step in range(task.horizon):
        if (lost := np.flatnonzero((actions[:, step] != NONE) & (node < 0))).size:
            cause = "cannot happen in the agent's own model" if node[lost[0]] == IMPOSSIBLE else "ends the trial"
            raise _no_policy(data, lost, step, cause)
        nodes[:, step] = node.clip(0)
        node = graph.child[nodes[:, step], actions[:, step], seen[:, step + 1]]
    return nodes


def require_foreseen(likelihood: Likelihood, data: Choices, natural: np.ndarray | None = None) -> None:
    """Refuse a move that follows something which the agent rules out in that trial. See `unforeseen`."""
    task = likelihood.policy_fn.bound.task
    actions = data._codes("action", tuple(task.actions), range(1, task.horizon + 1))
    seen = data._codes("observation", tuple(task.observations), range(task.horizon + 1))
    for step, lost in enumerate(
        unforeseen(likelihood.policy_fn, likelihood.cells, likelihood.cell, actions, seen, natural).T
    ):
        if lost.any():
            raise _no_policy(data, np.flatnonzero(lost), step, "cannot happen in the agent's own model")


def _no_policy(data: Choices, trials: np.ndarray, step: int, cause: str) -> InputError:
    row = int(trials[0])
    return InputError(
        f"{data._where(row)}: observation_{step} '{data.table[f'observation_{step}'].iloc[row]}' {cause}, so the agent "
        f"has no policy after it ({trials.size:,} such trials). Read the data with the task that the model uses, and "
        "keep any believed probability away from 0 and 1."
    )
