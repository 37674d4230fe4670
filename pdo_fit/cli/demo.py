"""The study that `pdo-fit demo` fits. It is simulated, so that an installed package needs no data files."""

import itertools

import pandas as pd

import pdo_fit as pf
from pdo_fit.simulation.study import Simulation

# Each parameter's mean and standard deviation on its link scale. Narrow priors then give a plausible group.
_POPULATION = {
    "beta": (0.3, 0.5),
    "loss_aversion": (0.2, 0.25),
    "cost_sensitivity": (0.0, 0.25),
    "habit_left": (0.0, 0.4),
    "habit_right": (0.0, 0.4),
    "habit_cue": (0.5, 0.5),
}


def demo_study(seed: int | None) -> Simulation:
    payoffs = itertools.product([0.2, 1.2], [1.0, 2.0], [0.5, 3.0])
    design = pd.DataFrame(payoffs, columns=["cue_cost", "reward_size", "punishment_size"]).assign(repeats=20)
    parameters = {
        name: pf.Free(mean=f"Normal({mean}, 0.01)", sd=f"Uniform({0.99 * sd}, {1.01 * sd})")
        for name, (mean, sd) in _POPULATION.items()
    }
    return pf.Model(pf.tasks.tmaze(), parameters=parameters).simulate(design, 24, seed=seed)
