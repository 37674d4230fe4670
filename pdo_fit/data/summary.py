"""How the data were understood, as a table with one row a participant."""

import numpy as np
import pandas as pd

from pdo_fit.data.choices import MISSED, Choices

_MOST_SESSIONS = 12


def by_participant(data: Choices) -> pd.DataFrame:
    """Each participant's `sessions` in their order, `trials`, trials with a `missed` response, and rows `left out`."""
    table, left_out = data.table, data.left_out
    summary = table.groupby("participant", sort=False).size().to_frame("trials")
    if "session" in table:
        sessions = table[["participant", "session"]].drop_duplicates().astype("str")
        summary.insert(0, "sessions", sessions.groupby("participant", sort=False)["session"].agg(_in_order))
    for name, chosen in (("missed", left_out["reason"] == MISSED), ("left out", left_out["reason"] != MISSED)):
        counts = left_out[chosen].groupby("participant")["trials"].sum()
        summary[name] = counts.reindex(summary.index, fill_value=0).to_numpy(np.int64)
    return summary.reset_index()


def _in_order(sessions: pd.Series) -> str:
    names = list(sessions)
    if len(names) > _MOST_SESSIONS:
        return f"{', '.join(names[: _MOST_SESSIONS - 2])}, …, {names[-1]} ({len(names):,} in all)"
    return ", ".join(names)
