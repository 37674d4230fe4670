"""From a design to each participant's trials, in the order in which they are played."""

import numpy as np
import pandas as pd

from pdo_fit.data.chronology import Chronology
from pdo_fit.errors import InputError, check_count, listed
from pdo_fit.pomdp.task import Task

DEFAULT_PARTICIPANTS = 40
MAX_TRIALS = 20_000_000


def schedule(
    task: Task, design: pd.DataFrame, participants: int | None, people: pd.DataFrame | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Each participant's trials, without moves. `people` names the participants, and may add covariates."""
    roster = _roster(
        participants, [table for table in (people, design) if table is not None and "participant" in table]
    )
    rows = design.drop(columns="repeats", errors="ignore")
    repeats = design["repeats"] if "repeats" in design else pd.Series(1, design.index)
    if (total := float(repeats.sum()) * (1 if "participant" in design else len(roster))) > MAX_TRIALS:
        raise InputError(f"That is {total:,.0f} trials, and a simulation may have {MAX_TRIALS:,}.")
    rows = rows.loc[rows.index.repeat(repeats)]
    trials = roster.merge(rows, on="participant") if "participant" in design else roster.merge(rows, how="cross")
    if people is not None:
        trials = trials.merge(people[["participant", *people.columns.difference(trials.columns, sort=False)]])
    order = trials["trial"] if "trial" in trials else rng.random(len(trials))
    blocks = [trials[task.starts_afresh]] if task.starts_afresh in trials and "trial" not in trials else []
    trials = trials.iloc[
        np.lexsort([order, *blocks, session_order(trials), pd.factorize(trials["participant"])[0]])
    ].reset_index(drop=True)
    if "trial" not in trials:
        trials["trial"] = trials.groupby("participant").cumcount() + 1
    # A file has to state what a reader would not assume, and stands alone better if it states the settings too.
    stated = {
        name: task.compiled.complete({})[name]
        for name, each in task.conditions.items()
        if each.required or name in task.settings or name in task.compiled.needs("payoff", world=True)
    }
    trials = trials.assign(**{name: value for name, value in stated.items() if name not in trials})
    leading = [name for name in ("participant", "session", "trial") if name in trials]
    return trials[[*leading, *trials.columns.difference(leading, sort=False)]]


def _roster(participants: int | None, tables: list[pd.DataFrame]) -> pd.DataFrame:
    if participants is not None:
        check_count("participants", participants, 1)
    if not tables:
        if (count := participants or DEFAULT_PARTICIPANTS) > MAX_TRIALS:
            raise InputError(f"That is {count:,} participants, and a simulation may have {MAX_TRIALS:,} trials.")
        return pd.DataFrame({"participant": [f"p{i + 1:0{max(len(str(count)), 2)}}" for i in range(count)]})
    names = tables[0]["participant"].unique()
    if odd := set(names) ^ set(tables[-1]["participant"]):
        raise InputError(
            f"The design and the participants' table differ in {listed(sorted(odd))}. List everyone in both."
        )
    if participants not in (None, len(names)):
        raise InputError(
            f"You asked for {participants} participants, but the table names {len(names)}. Leave the number out."
        )
    return pd.DataFrame({"participant": names})


def session_order(trials: pd.DataFrame) -> np.ndarray:
    """For each trial, the place of its session among the participant's, such that the reader finds the same order.

    Trial numbers decide if they run on from one session to the next, and then names such as 2 and 10, or A and B.
    Otherwise sessions are played as they are listed.
    """
    if "session" not in trials:
        return np.zeros(len(trials), int)
    listed_place, names = pd.factorize(trials["session"].astype(str))
    if "trial" not in trials:  # they will be numbered as they are played
        return listed_place
    who = pd.factorize(trials["participant"])[0] if "participant" in trials else np.zeros(len(trials), int)
    by_session = trials["trial"].groupby([who, names[listed_place]])
    spans, chronology, places = by_session.agg(["min", "max", "size"]), Chronology(names), []
    for _, own in spans.groupby(level=0):
        counted = own.droplevel(0).sort_values("min")
        order = list(counted.index)
        gaps = counted["min"].to_numpy()[1:] - counted["max"].to_numpy()[:-1]
        # As for the reader, a few trials with gaps between their numbers are no running count.
        if not ((gaps == 1).all() or ((gaps > 0).all() and counted["size"].min() >= 4)):
            order.sort(key=names.get_loc)
            if len(named := chronology.orders(order)) == 1:
                order = named[0]
        places += [order.index(name) for _, name in own.index]
    return np.array(places)[by_session.ngroup()]
