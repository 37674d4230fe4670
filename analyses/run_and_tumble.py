"""What does an agent gain by seeking utility, and by seeking information? Four variational agents run and tumble.

    python analyses/run_and_tumble.py --out DIR

Each starts out knowing nothing of what running and tumbling do. The sensor is exact, so an agent's counts are a tally
of the transitions that it has sensed, and the error of its model can be read from its record.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pdo_fit as pf

TASK = pf.tasks.run_and_tumble()
UTILITY, NOVELTY = 8.0, 100.0  # a step's information gain falls as 1 / count, so its weight has to be large
AGENTS = {"neither": (0, 0), "utility": (UTILITY, 0), "information": (0, NOVELTY), "both": (UTILITY, NOVELTY)}
TRUE_UP = np.array([[0, 1], [0.5, 0.5]])  # P(up next) by [action, state]


def play(agents: int, steps: int, seed: int) -> pd.DataFrame:
    """For each kind of agent and step: the mean reward, and the mean absolute error of the learned transitions."""
    kinds = pd.DataFrame(AGENTS, ["beta", "novelty"]).T.astype(float)
    people = kinds.loc[kinds.index.repeat(agents)].assign(participant=[f"a{i}" for i in range(agents * len(AGENTS))])
    model = pf.Model(TASK, "variational", {"curiosity": 0.0})
    trials = model.simulate(pd.DataFrame({"repeats": [steps]}), truth=people, seed=seed).choices
    up, tumbled = (
        (trials[column] == label).to_numpy(int).reshape(len(AGENTS), agents, steps)
        for column, label in (("observation_1", "up"), ("action_1", "tumble"))
    )
    was = np.concatenate([np.full((*up.shape[:2], 1, 2), 0.5), np.eye(2)[up[..., :-1]]], axis=2)
    visits = np.eye(2)[tumbled][..., None] * was[..., None, :]
    learned = (1 + (visits * up[..., None, None]).cumsum(axis=2)) / (2 + visits.cumsum(axis=2))
    scores = {"reward": up.mean(axis=1), "model_error": np.abs(learned - TRUE_UP).mean(axis=(1, 3, 4))}
    rows = pd.MultiIndex.from_product([AGENTS, range(1, steps + 1)], names=["agent", "step"])
    return pd.DataFrame({name: each.ravel() for name, each in scores.items()}, rows)


def main(out: Path, agents: int = 300, steps: int = 200, seed: int = 1) -> pd.DataFrame:
    curves = play(agents, steps, seed)
    summary = curves.groupby("agent", sort=False).agg({"reward": "mean", "model_error": "last"})
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    labels = {"reward": "reward for each step", "model_error": "mean error of the learned transitions"}
    for axes, (name, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for agent in AGENTS:
            axes.plot(curves.loc[agent, name], label=agent)
        axes.set(xlabel="step", ylabel=label, ylim=(0, None))
    axes.legend(title="the agent seeks")
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "run_and_tumble.png", dpi=150)
    summary.to_csv(out / "run_and_tumble.csv")
    print(summary.round(3).to_string())
    return summary


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
