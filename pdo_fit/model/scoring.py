"""The log-likelihood of data at given parameter values."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.data.choices import Choices
from pdo_fit.errors import InputError
from pdo_fit.likelihood.mixture import likelihood_for
from pdo_fit.model.given_values import Assigned, assign
from pdo_fit.model.specification import Specification
from pdo_fit.pomdp.arrays import is_traced
from pdo_fit.pomdp.parameters import Array


def score(
    spec: Specification, data: Choices, truth: pd.DataFrame | None, values: Mapping[str, Array]
) -> tuple[Array, np.ndarray]:
    """Each trial's log-likelihood, and its number of choices. `values` override the model, which overrides `truth`."""
    bound, who = spec.bound.current(), pd.factorize(data.table["participant"])[0]
    n_people = who.max() + 1
    bound.check(values)
    if conditions := [name for name in values if name not in bound.settable]:
        raise InputError(
            f"{conditions[0]} is a condition, not a parameter. Give it as a column, or as a setting of the task."
        )
    if wrong := [name for name, value in values.items() if np.shape(value) not in ((), (n_people,))]:
        raise InputError(f"{wrong[0]} must be one number, or one for each of the {n_people} participants.")

    table = Assigned([], np.zeros((0, n_people)), who) if truth is None else assign(bound, data.table, truth)
    owner = np.zeros(table.natural.shape[1], int)
    owner[table.design_row] = who
    # A number stays a constant where it shapes the graph or switches a term off. Others share one compiled function.
    shaping = {*bound.task.parameters, *bound.options, *bound.foresight, "stickiness", "lapse"} - set(
        bound.task.compiled.needs("utility")
    )
    constant = {name: float(v) for name, v in values.items() if name in shaping and not is_traced(v) and not np.ndim(v)}
    fixed = spec.fixed | constant
    varying = {name: row for name, row in zip(table.names, table.natural, strict=True) if name not in fixed}
    varying |= {
        name: jnp.broadcast_to(jnp.asarray(v, float), n_people)[owner]
        for name, v in values.items()
        if name not in constant
    }

    likelihood = likelihood_for(bound, data, table.design_row, list(varying), fixed)
    natural = jnp.stack(list(varying.values())) if varying else np.zeros((0, len(owner)))
    likelihood.require_possible(None if is_traced(natural) else natural)
    return likelihood.by_trial_at(natural), np.bincount(likelihood.decisions.trial, minlength=len(data))
