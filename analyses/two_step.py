"""The two-step task with drifting rewards: a hybrid of model-free and model-based learning, against PDO with learning.

    python analyses/two_step.py --out DIR

The first move leads to one of two rooms, to its usual one 7 times in 10. There each of two levers pays with a
probability that drifts. A model-free learner repeats what was rewarded. A planner does so only after a usual
transition, since after a rare one the other move is the way back to that room.
"""

import argparse
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pdo_fit as pf

USUAL = np.array([[0.7, 0.3], [0.3, 0.7]])  # [first move, room]
ODDS = ["odds_a1", "odds_a2", "odds_b1", "odds_b2"]  # conditions of the world, which no agent sees


def observation(odds_a1, odds_a2, odds_b1, odds_b2):
    rooms = [[1, 0, 0, 0], [0, 1, 0, 0]]
    levers = [[[0, 0, p, 1 - p] for p in by_room] for by_room in ((odds_a1, odds_b1), (odds_a2, odds_b2))]
    return [rooms, rooms, *levers]


TASK = pf.Task(
    name="two_step",
    actions=["left", "right", "lever_1", "lever_2"],
    observations=["room_a", "room_b", "reward", "nothing"],
    states=["a", "b"],
    horizon=2,
    conditions=dict.fromkeys(ODDS, pf.Condition(0.5, "probability")),
    initial=[0.5, 0.5],
    transition=[[USUAL[0]] * 2, [USUAL[1]] * 2, np.eye(2), np.eye(2)],
    observation=observation,
    believed={"observation": observation(0.5, 0.5, 0.5, 0.5)},
    utility=[[[0, 0, 1, 0]]],
    available=lambda step: ["lever_1", "lever_2"] if step else ["left", "right"],
)


def start():
    return {"moves": jnp.full(2, 0.5), "levers": jnp.full((2, 2), 0.5)}  # levers are [room, lever]


def update(state, actions, observations, utilities, learning_rate):
    """Both the first move and the lever move towards the reward: an eligibility trace of 1."""
    taken = {"moves": actions[0, :2], "levers": observations[0, :2, None] * actions[1, 2:]}
    return {name: q + learning_rate * taken[name] * (utilities.sum() - q) for name, q in state.items()}


def logits(state, history, beta, weight):
    if history:
        values = state["levers"][TASK.observations.index(history[0][1])]
        return {"lever_1": beta * values[0], "lever_2": beta * values[1]}
    values = weight * (USUAL * state["levers"].max(axis=1)).sum(axis=1) + (1 - weight) * state["moves"]
    return {"left": beta * values[0], "right": beta * values[1]}


pf.register_learner(
    "hybrid",
    start=start,
    update=update,
    logits=logits,
    parameters={
        "beta": pf.Parameter(1.0, "positive", spread=1.5),
        "learning_rate": pf.Parameter(0.5, "probability"),
        "weight": pf.Parameter(0.5, "probability"),
    },
)

UNBIASED = {"habit_right": 0.0, "habit_lever_2": 0.0}
MODELS = {
    "hybrid": pf.Model(TASK, "hybrid", UNBIASED),
    "pdo": pf.Model(
        TASK.with_learning(counts={"observation": ["lever_1", "lever_2"]}),
        parameters={**UNBIASED, "forgetting": pf.Free(mean="Normal(-1, 1)")},
    ),
}
TYPICAL = {"beta": 6.0, "learning_rate": 0.5, "weight": 0.5, "count_increment": 2.0, "forgetting": 0.25}


def drifting(participants: int, trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """A schedule for each participant: random walks with steps of 0.025, reflected at 0.25 and 0.75."""
    walk = rng.uniform(0, 1, (participants, 1, 4)) + rng.normal(0, 0.025, (participants, trials, 4)).cumsum(axis=1)
    rows = pd.MultiIndex.from_product([names(participants), range(1, trials + 1)], names=["participant", "trial"])
    return pd.DataFrame(0.25 + np.abs(walk % 1 - 0.5).reshape(-1, 4), rows, ODDS).reset_index()


def names(participants: int) -> list[str]:
    return [f"p{i + 1}" for i in range(participants)]


def stay_probabilities(model: pf.Model, design: pd.DataFrame, seed: int, **values: float) -> pd.Series:
    """How often the first move is repeated, by the last trial's outcome and transition."""
    people = design[["participant"]].drop_duplicates().assign(**TYPICAL | values)
    trials = model.simulate(design, truth=people, seed=seed).choices
    stays = (
        trials.groupby("participant")["action_1"].shift(-1).dropna().pipe(lambda a: a == trials["action_1"][a.index])
    )
    usual = (trials["action_1"] == "left") == (trials["observation_1"] == "room_a")
    keys = [trials["observation_2"].rename("outcome"), usual.map({True: "usual", False: "rare"}).rename("transition")]
    return stays.groupby(keys).mean().sort_index(ascending=False)


def draw(stays: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, (name, rates) in zip(figure.subplots(1, stays.shape[1], sharey=True), stays.items(), strict=True):
        for shift, transition in ((-0.2, "usual"), (0.2, "rare")):
            axes.bar(np.arange(2) + shift, rates.xs(transition, level="transition"), 0.38, label=transition)
        axes.set_xticks(range(2), ["rewarded", "unrewarded"])
        axes.set(title=name, ylim=(0, 1))
    figure.axes[0].set_ylabel("probability of staying")
    figure.legend(*axes.get_legend_handles_labels(), title="transition", loc="outside right center")
    return figure


def all_stays(seed: int) -> pd.DataFrame:
    design = drifting(200, 200, np.random.default_rng(seed))
    weights = {"model-free": 0.0, "hybrid": 0.5, "model-based": 1.0}
    stays = {name: stay_probabilities(MODELS["hybrid"], design, seed, weight=w) for name, w in weights.items()}
    return pd.DataFrame({**stays, "pdo with learning": stay_probabilities(MODELS["pdo"], design, seed)})


def main(out: Path, participants: int, trials: int, seed: int, **study: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    stays = all_stays(seed)
    stays.to_csv(out / "stay_probabilities.csv")
    draw(stays).savefig(out / "stay_probabilities.png", dpi=150)
    print(stays.round(2).to_string())

    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"participant": names(participants), **TYPICAL})
    people["beta"] *= rng.lognormal(0, 0.3, participants)
    design = drifting(participants, trials, rng)
    result = pf.recover_models(MODELS, design, truth=people, seed=seed, folder=out / "study", **study)
    result.confusion.to_csv(out / "confusion.csv")
    pf.plots.confusion(result).savefig(out / "confusion.png", dpi=150)
    print(result.table.round(1).to_string(index=False), result.confusion.to_string(), sep="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--participants", type=int, default=20)
    parser.add_argument("--trials", type=int, default=100, help="for each participant")
    parser.add_argument("--replicates", type=int, default=2, help="studies simulated from each model")
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--draws", type=int, default=400, help="for each chain")
    parser.add_argument("--warmup", type=int, default=150)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
