"""Simulated T-maze studies that several tests share."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

import pdo_fit as pf

MAZE = pf.tasks.tmaze()
SIX = ["beta", "loss_aversion", "cost_sensitivity", "habit_left", "habit_right", "habit_cue"]
# Leaves β and the habit of visiting the cue.
TWO = {"loss_aversion": 1.0, "cost_sensitivity": 1.0, "habit_left": 0.0, "habit_right": 0.0}
QUICK = {"chains": 2, "draws": 300, "warmup": 150, "progress": False}


def crossed(repeats, **columns):
    columns = {"cue_cost": [0.25, 1.0], "reward_size": [1.0, 2.0], "punishment_size": [1.0, 4.0]} | columns
    return pd.DataFrame(itertools.product(*columns.values()), columns=list(columns)).assign(repeats=repeats)


def people(n, beta=1.0, spread=0.5, **more):
    """Their log β lie at the quantiles of a normal population."""
    betas = beta * np.exp(spread * stats.norm.ppf((np.arange(n) + 0.5) / n))
    return pd.DataFrame({"participant": [f"p{i:02}" for i in range(n)], "beta": betas, **more})


def choices(truth, design, task=MAZE, seed=1):
    return pf.Model(task).simulate(design, truth=truth, seed=seed).choices


def gaps(one, other):
    """Between two tables of one posterior: the means' differences in Monte Carlo errors, and the ratios of the sds."""
    error = np.hypot(*(table["sd"] / np.sqrt(table["ess_bulk"]) for table in (one, other)))
    return (one["mean"] - other["mean"]).abs() / error, one["sd"] / other["sd"]
