"""Do Zhang et al.'s people learn the odds? Their model-based learner against PDO with and without learning.

    python analyses/zhang2025_learning.py FOLDER --out DIR

analyses/zhang2025.py credits the data, and its --help says where the authors publish them.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from zhang2025 import TASK, read, run

import pdo_fit as pf

PAYOUTS = np.array([0, 3, 6, 9, 12])
HIGH, LOW, FIRST_PAYOUT = (TASK.observations.index(name) for name in ("high", "low", "0"))


def start():
    """What has been added to the count of each risky payout, in the high and the low context."""
    return jnp.zeros((2, len(PAYOUTS)))


def update(state, actions, observations, rate):
    cued = observations[0, np.array([HIGH, LOW])]
    share = cued + 0.05 * (1 - cued.sum())
    return state + rate * actions[1, TASK.actions.index("risky")] * share[:, None] * observations[1, FIRST_PAYOUT:]


def logits(state, history, gamma, prior):
    counts = prior + state
    risky = (counts * PAYOUTS).sum(axis=1) / counts.sum(axis=1)
    if not history:
        return {"stay": gamma * jnp.maximum(6, risky.mean()), "ask": gamma * (jnp.maximum(6, risky).mean() - 1)}
    expected = {"high": risky[0], "low": risky[1], "nothing": risky.mean()}[history[0][1]]
    return {"safe": gamma * 6, "risky": gamma * expected}


pf.register_learner(
    "authors",
    start=start,
    update=update,
    logits=logits,
    parameters={
        "gamma": pf.Parameter(0.6, "positive", spread=1.5),
        "rate": pf.Parameter(1.0, "positive", spread=1.5),
        "prior": pf.Parameter(1.0, "positive"),
    },
    free=["gamma", "rate"],  # only rate / prior matters
)

# The planner learns the same ten counts. After an uncued payout it shares the count by its belief in each context.
LEARNED = TASK.with_learning(counts={"observation": ["risky"]})
CURIOUS = {"curiosity": pf.Free()}
MODELS = {
    "authors": pf.Model(TASK, "authors", {"habit_ask": 0.0, "habit_risky": 0.0}),
    "authors + habits": pf.Model(TASK, "authors"),
    "pdo": pf.Model(TASK),
    "pdo + learning": pf.Model(LEARNED),
    "pdo + curiosity": pf.Model(TASK, parameters=CURIOUS),
    "pdo + learning + curiosity": pf.Model(LEARNED, parameters=CURIOUS),
}


def authors_log_likelihoods(trials: pd.DataFrame, values: pd.DataFrame) -> pd.Series:
    """Each participant's total under the authors' model, at their own `gamma`, `prior` and `rate`."""
    data = pf.read_choices(trials, TASK)
    by_trial = MODELS["authors"].log_likelihood(data, values[["participant", "gamma", "prior", "rate"]])
    return pd.Series(np.asarray(by_trial)).groupby(data.table["participant"].to_numpy(), sort=False).sum()


def main(folder: Path, out: Path, **sampler: int) -> bool:
    """Returns whether the comparison can be trusted."""
    trials = read(folder)
    out.mkdir(parents=True, exist_ok=True)
    fits = {name: model.fit(trials, **sampler) for name, model in MODELS.items()}
    result = pf.compare(fits)

    population = pd.concat({name: fit.population() for name, fit in fits.items()}, names=["model"]).droplevel(1)
    population.to_csv(out / "population.csv")
    result.table.to_csv(out / "comparison.csv", index=False)
    pf.plots.comparison(result).savefig(out / "comparison.png", dpi=150)
    fits["pdo + learning"].regressors().to_csv(out / "regressors.csv", index=False)
    fits["pdo + learning"].report(out / "report.html")
    print(result.table.round(1).to_string(index=False), result.selection.round(2).to_string(index=False), sep="\n\n")
    print(result.verdict)
    return result.trustworthy


if __name__ == "__main__":
    run(main, __doc__)
