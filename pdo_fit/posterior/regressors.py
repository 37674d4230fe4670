"""What a participant believed, expected and learned on each trial, with posterior uncertainty."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.agents.bound import Play
from pdo_fit.agents.learners.scan import TrialData, TrialPosterior, fresh, one_hot
from pdo_fit.agents.learners.state import alpha, learned_rows
from pdo_fit.errors import InputError
from pdo_fit.jit import jit
from pdo_fit.likelihood.choice import record_for
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw
from pdo_fit.planning import backward_induction
from pdo_fit.planning.variational import dirichlet_kl, safe_log
from pdo_fit.pomdp.parameters import Array
from pdo_fit.posterior.budget import affordable, each_draw
from pdo_fit.posterior.summaries import describe

DRAWS = 200
MOST_ROWS = 1_000_000
_MOST_ENTRIES = 64  # of a learned array or a state, past which its entries are not listed

Named = dict[str, Array]


def regressors(conditioned: ConditionedModel, draws: Draw, progress: bool = False) -> pd.DataFrame:
    """One row for each trial and quantity. What follows from a trial's outcome is empty where the trial was missed."""
    likelihood, draws = conditioned.likelihood, draws.thinned(affordable(conditioned, DRAWS))
    policy_fn, cells, place = likelihood.policy_fn, likelihood.cells, likelihood.cell
    record = cells.record
    if record is None:
        cells, place = cells.take(place), np.arange(len(place))
        record = record_for(policy_fn, conditioned.data, place, np.ones(len(place), bool))
    cells, record = jax.device_put((cells, record))
    values = []
    for draw in each_draw(draws, "Working out regressors", progress):
        named = _signals(policy_fn, conditioned.natural(draw), cells, record)
        if len(named) * len(place) > MOST_ROWS:
            raise TooManyRowsError(
                f"That is {len(named)} quantities on {len(place):,} trials, and the limit is {MOST_ROWS:,} rows. Fit "
                "the participants whose regressors you need."
            )
        values.append(np.column_stack(list(named.values()))[place].astype(np.float32).ravel())
    trials = conditioned.data.table.filter(["participant", "session", "trial"])
    rows = trials.merge(pd.DataFrame({"quantity": list(named)}), how="cross")
    return rows.join(describe(np.array(values)).astype(float))


class TooManyRowsError(InputError):
    """The table would not fit in memory."""


@partial(jit, static_argnums=0)
def _signals(policy_fn: PolicyFn, natural: Array, cells: TrialGroups, record: TrialData) -> Named:
    bound, batch = policy_fn.bound, record.missed.size
    record = record.flat()
    values = policy_fn.values(natural, cells)
    memory = policy_fn.memory(natural, cells) or fresh(bound, policy_fn.graph, values, batch)
    play = bound.play(policy_fn.graph, values, cells.previous, memory)
    lesson = TrialPosterior(bound, policy_fn.graph, values, memory, record)
    before, after = _of_rule(lesson) if bound.rule else _of_planner(lesson, play)
    named = {"effort": backward_induction.effort(play.mdp, play.log_policy), **before}
    named |= {name: jnp.where(record.missed, np.nan, value) for name, value in after.items()}
    return {name: jnp.broadcast_to(value, batch) for name, value in named.items()}


def _of_rule(lesson: TrialPosterior) -> tuple[Named, Named]:
    bound = lesson.bound
    if bound.rule and bound.rule.signals:
        signals = bound.caller(lesson.graph, lesson.values)("signals", len(lesson.record.missed), lesson.offer())
        if not isinstance(signals, dict) or any(np.ndim(each) != 1 for each in signals.values()):
            raise InputError("The agent's signals must return a dict with one number for each name.")
        return {}, signals
    entries = {
        f"state{jax.tree_util.keystr(path)}{list(index) or ''}": leaf[index]
        for path, leaf in jax.tree.leaves_with_path(lesson.memory.state)
        if leaf[..., 0].size <= _MOST_ENTRIES
        for index in np.ndindex(leaf.shape[:-1])
    }
    return entries, {}


def _of_planner(lesson: TrialPosterior, play: Play) -> tuple[Named, Named]:
    """What holds before the trial, and what follows from its outcome."""
    task, smoothed, moves = lesson.bound.task, lesson.smoothed, lesson.moves
    before = {"expected_utility": backward_induction.expected_utility(play.mdp, play.log_policy)}
    if task.compiled.n_states <= _MOST_ENTRIES:
        before |= {f"belief[{name}]": smoothed.predicted[0][s] for s, name in enumerate(task.compiled.states)}

    expected = 0.0
    for step, (each, offset) in enumerate(zip(play.mdp.steps, lesson.graph.offsets, strict=False)):
        where = one_hot(lesson.record.nodes[step] - offset, len(each.level))[:, None] * moves.actions[step]
        expected += (where * each.utility).sum(axis=(0, 1)) * moves.observations[step].sum(axis=0)
    beliefs = zip(smoothed.filtered, smoothed.predicted, strict=True)
    after = {
        "prediction_error": lesson.utilities().sum(axis=0) - expected,
        "surprise": -sum(map(jnp.log, smoothed.evidence)),
        "information_gain": sum((new * (safe_log(new) - safe_log(old))).sum(axis=0) for new, old in beliefs),
    }
    axes: dict[str, list[Sequence[str]]] = {
        "initial": [task.compiled.states],
        "transition": [task.actions, task.compiled.states, task.compiled.states],
        "observation": [task.actions, task.compiled.states, task.observations],
    }
    for name, added in lesson.counts().items():
        counts = alpha(task, name, lesson.memory.counts[name], lesson.values)
        gain = dirichlet_kl(counts + added, counts, axis=1).sum(axis=0)
        after["model_information_gain"] = after.get("model_information_gain", 0.0) + gain
        if np.count_nonzero(learned_rows(task.compiled.counts[name])) <= _MOST_ENTRIES:
            for index in np.argwhere(task.compiled.counts[name]):
                labels = ", ".join(axis[i] for axis, i in zip(axes[name], index.tolist(), strict=True))
                before[f"{name}[{labels}]"] = lesson.model[name][tuple(index)]
    return before, after
