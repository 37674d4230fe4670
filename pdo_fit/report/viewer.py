"""Pack every participant's predictive checks for the page, whose script draws one participant at a time.

A figure for each of hundreds of participants would take minutes to draw and tens of megabytes to hold.
"""

import base64
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.posterior.predictive_checks import MISFIT
from pdo_fit.posterior.views import DESCRIPTIONS
from pdo_fit.report.inputs import Fitted
from pdo_fit.report.plots.predictive import MOST_LINES
from pdo_fit.report.rates import PLACE, busiest, p_text, side_by_side

_FIELDS = ["observed", "lower", "upper", "prior_lower", "prior_upper", "outside"]
_STEPS, _ABSENT = 250, 255  # a rate is one byte
_MOST_RATES = 320_000


def packed(fit: Fitted) -> dict[str, Any]:
    """JSON values. A line is a `places` entry and an `n`, and has one byte of `rates` for each action and field."""
    checks, tests, actions = fit.checks(), fit.misfit(), fit.about["task"]["actions"]
    rates, tests = side_by_side(checks[checks["participant"] != ""]), tests[tests["participant"] != ""]
    shown = busiest(rates, min(MOST_LINES, _MOST_RATES // (len(tests) * len(actions))))
    lines = shown.drop_duplicates("line").reset_index(drop=True)
    values = np.full((len(lines), len(actions), len(_FIELDS)), _ABSENT, np.uint8)
    values[shown["line"], pd.Index(actions).get_indexer(shown["action"])] = np.rint(
        shown[_FIELDS].to_numpy(float) * _STEPS
    )
    place, places = pd.MultiIndex.from_frame(lines[["node", "level"]]).factorize()

    spans = lines.groupby(PLACE[:2])["line"].agg(["min", "max"]).to_dict("index")
    nodes = rates.groupby(PLACE[:2])["node"].nunique().to_dict()
    people: dict[str, list[dict[str, Any]]] = {name: [] for name in tests["participant"].unique()}
    for name, view, p in tests[["participant", "view", "p"]].itertuples(index=False):
        span = spans[name, view]
        outcome = {"p": p_text(p), "fails": bool(p < MISFIT), "nodes": int(nodes[name, view])}
        people[name].append({"view": view, "from": int(span["min"]), "to": int(span["max"]) + 1, **outcome})
    return {
        "people": list(people.items()),
        "first": list(people).index(tests["participant"].iloc[tests["p"].argmin()]),
        "views": DESCRIPTIONS,
        "actions": actions,
        "places": places.tolist(),
        "place": place.tolist(),
        "n": lines["n"].tolist(),
        "rates": base64.b64encode(values.tobytes()).decode(),
        "fields": _FIELDS,
        "steps": _STEPS,
        "approximate": fit._result.approximate,
    }
