"""Which agent do Zhang et al.'s people resemble? Five agents, with curiosity fixed at 0 and then free.

    python analyses/zhang2025_agents.py FOLDER --out DIR

analyses/zhang2025.py credits the data, and its --help says where the authors publish them.
"""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from zhang2025 import TASK, read, run

import pdo_fit as pf

AGENTS = ["pdo", "expected_value", "efe", "sophisticated", "habit"]
CURIOUS = ["pdo", "efe", "sophisticated"]  # the other two place no value on information
LIMIT = 30.0  # someone who always does the same thing has no finite maximum


def models(curious: bool) -> dict[str, pf.Model]:
    """Left to their defaults the agents would differ in curiosity too, so it is set alike for all that have it."""
    curiosity = {"curiosity": pf.Free() if curious else 0.0}
    return {agent: pf.Model(TASK, agent, curiosity if agent in CURIOUS else {}) for agent in AGENTS}


def maximum_likelihood(agent: str, trials: pd.DataFrame, curious: bool) -> tuple[float, pd.DataFrame]:
    """The summed log-likelihood when each person is fitted alone and without priors, and their estimates."""
    data, model = pf.read_choices(trials, TASK), models(curious=False)[agent]
    names = ["habit_ask", "habit_risky"] if agent == "habit" else ["beta", "habit_ask", "habit_risky"]
    if curious:
        names.append("curiosity")

    @jax.jit
    @jax.value_and_grad
    def cost(flat: jax.Array) -> jax.Array:
        return -model.log_likelihood(data, **dict(zip(names, flat.reshape(len(names), -1), strict=True))).sum()

    lowest = np.repeat([1e-6 if name == "beta" else -LIMIT for name in names], len(data.participants))
    found = minimize(
        lambda flat: tuple(map(np.asarray, cost(flat))),
        np.full(len(lowest), 0.3),
        jac=True,
        method="L-BFGS-B",
        bounds=[(low, LIMIT) for low in lowest],
        options={"ftol": 1e-13, "maxiter": 10_000, "maxcor": 30},
    )
    return -found.fun, pd.DataFrame(found.x.reshape(len(names), -1).T, data.participants, names)


def contests(plain: dict[str, pf.Fit], curious: dict[str, pf.Fit]) -> dict[str, pf.Comparison]:
    """The five agents at each setting of curiosity, and then curiosity itself within one agent."""
    return {
        "fixed": pf.compare(plain),
        "free": pf.compare(plain | curious),
        "curiosity": pf.compare({"pdo": plain["pdo"], "curious pdo": curious["pdo"]}),
    }


def main(folder: Path, out: Path, **sampler: int) -> bool:
    """Returns whether every comparison can be trusted."""
    trials = read(folder)
    plain = {agent: model.fit(trials, **sampler) for agent, model in models(curious=False).items()}
    curious = {agent: models(curious=True)[agent].fit(trials, **sampler) for agent in CURIOUS}
    results = contests(plain, curious)
    cases = [(agent, False) for agent in AGENTS] + [(agent, True) for agent in CURIOUS]
    maxima = pd.DataFrame(
        [(agent, free, maximum_likelihood(agent, trials, free)[0]) for agent, free in cases],
        columns=["agent", "curiosity_free", "log_likelihood"],
    )

    out.mkdir(parents=True, exist_ok=True)
    maxima.to_csv(out / "maximum_likelihood.csv", index=False)
    print(maxima.round(1).to_string(index=False))
    for name, result in results.items():
        result.table.to_csv(out / f"{name}.csv", index=False)
        result.selection.to_csv(out / f"{name}_selection.csv", index=False)
        result.participants.to_csv(out / f"{name}_participants.csv", index=False)
        pf.plots.comparison(result).savefig(out / f"{name}.png", dpi=150)
        shown = (table.round(2).to_string(index=False) for table in (result.table, result.selection))
        print(f"\n{name}: {result.verdict}", *shown, sep="\n")
    return all(result.trustworthy for result in results.values())


if __name__ == "__main__":
    run(main, __doc__)
