"""The report: one page that needs no other file and no network."""

import base64
import hashlib
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pdo_fit.files import PathLike
from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.posterior.predictive_checks import MISFIT
from pdo_fit.posterior.views import descriptions
from pdo_fit.report import html, plots, tables
from pdo_fit.report.inputs import PLACE, approximation, busiest, p_text, side_by_side
from pdo_fit.report.methods import counted, methods, study_size
from pdo_fit.report.plots.predictive import MOST_LINES
from pdo_fit.report.verdict import verdict

_READING = ("columns", "rows_moved", "steps")
_EVIDENCE = {
    "population": {"r_hat", "ess"},
    "priors": {"still_the_prior", "against_the_prior"},
    "sampler": {"r_hat", "divergences", "not_identified"},
}
_MEANINGS = {
    "beta": "beta (β) is the weight of payoffs against habit: near 0 a participant follows habit, and the higher it "
    "is, the more payoffs decide. Its unit is one over the unit of payoff.",
    "habit_": "A habit is an action's log odds before any deliberation, against the first action of its kind.",
    "share_": "A share is a component's log odds against the first component. Where a participant's component does not "
    "use a parameter, their estimate of it is left empty.",
}
_FIELDS = ["observed", "lower", "upper", "prior_lower", "prior_upper", "outside"]
_STEPS, _ABSENT = 250, 255  # a rate is one byte
_MOST_RATES = 320_000


def write_report(fit: FitTables, path: PathLike) -> None:
    html.write_page(render(fit), path)


def render(fit: FitTables) -> str:
    script = html.asset("viewer.js")
    with html.house_style():
        figures = _figures(fit)
    return html.fill(
        "page.html",
        **_words(fit),
        **figures,
        viewer=_packed(fit) if len(fit.data.participants) > 1 else None,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _words(fit: FitTables) -> dict[str, Any]:
    about, data = fit.about, fit.data
    steps = range(1, about["task"]["horizon"] + 1)
    forced = int(data.table.filter([f"forced_{step}" for step in steps]).to_numpy(bool).sum())
    free = about["model"]["free"]
    agent = "a mixture of agents" if "mixture" in about["model"] else f"the {about['model']['agent']} agent"
    return {
        "title": f"Fit of {agent} to {about['task']['name']}",
        "size": study_size(fit),
        "approximate": approximation(fit),
        "verdict": verdict(fit),
        "glossary": " ".join(text for stem, text in _MEANINGS.items() if any(name.startswith(stem) for name in free)),
        "typical": tables.typical(fit),
        "population": tables.population(fit),
        "misfit": MISFIT,
        "as_read": tables.as_read(fit),
        "reading": [each.message for each in fit.findings if each.topic in _READING],
        "left_out": tables.left_out(fit),
        "forced": counted(forced, "move") if forced else None,
        "methods": methods(fit),
        "unfolded": _unfolded(fit),
    }


def _unfolded(fit: FitTables) -> set[str]:
    """The details that start open, because they show what a warning is about or what was not fitted."""
    warned = {each.topic for each in fit.findings if each.level != "note"}
    sections = {section for section, topics in _EVIDENCE.items() if warned & topics}
    if len(fit.data.left_out):
        sections.add("left-out")
    return sections


def _figures(fit: FitTables) -> dict[str, Any]:
    """The figures, each with the table or the words that go beside it."""
    sentences, terms = list(fit.contrasts()["text"]), fit.decompose()
    is_pooled = "move" in set(fit.misfit()["view"])
    return {
        "effects": {"sentences": sentences, "image": html.image(plots.contrasts(fit))} if sentences else None,
        "membership": html.image(plots.membership(fit)) if "mixture" in fit.about["model"] else None,
        "prior_posterior": html.image(plots.prior_posterior(fit)),
        "participants": _part(plots.participants(fit), tables.by_participant(fit.participants(), "parameter")),
        "derived": _part(plots.derived(fit), tables.by_participant(fit.derived(), "quantity")),
        "decomposition": _part(plots.decomposition(fit), tables.by_participant(terms, "quantity"))
        if len(terms)
        else None,
        "predicted": html.image(plots.predicted(fit)),
        "pooled": [html.image(plot(fit)) for plot in (plots.by_probability, plots.by_move)] if is_pooled else [],
        "curves": html.image(plots.learning_curves(fit)) if fit.about["model"]["learns"] else None,
        "checks": _checks(fit),
        "trace": None if approximation(fit) else html.image(plots.trace(fit)),
        "pairs": html.image(plots.pairs(fit)),
    }


def _part(figure: Figure, table: tables.Table) -> dict[str, Any]:
    return {"image": html.image(figure), "table": table}


def _checks(fit: FitTables) -> list[dict[str, Any]]:
    """The group's checks. Those that fail start open."""
    tests = fit.misfit().query("participant == ''")
    return [
        {
            "view": row.view,
            "description": descriptions(tests["view"])[row.view],
            "p": p_text(row.p),
            "fails": row.p < MISFIT,
            "image": html.image(plots.checks(fit, row.view)),
        }
        for row in tests.itertuples()
    ]


def _packed(fit: FitTables) -> dict[str, Any]:
    """Every participant's predictive checks as JSON values, for the page's script to draw one participant at a time.

    A figure for each of hundreds of participants would take minutes to draw and tens of megabytes to hold. A line is a
    `places` entry and an `n`, and has one byte of `rates` for each action and field.
    """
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
        "views": descriptions(tests["view"]),
        "actions": actions,
        "places": places.tolist(),
        "place": place.tolist(),
        "n": lines["n"].tolist(),
        "rates": base64.b64encode(values.tobytes()).decode(),
        "fields": _FIELDS,
        "steps": _STEPS,
        "approximate": approximation(fit),
    }
