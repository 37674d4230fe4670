"""The report: one page that needs no other file and no network."""

import base64
import hashlib
import io
import warnings
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from pdo_fit.files import PathLike, staged_file
from pdo_fit.inference.predictive import MISFIT
from pdo_fit.inference.views import DESCRIPTIONS
from pdo_fit.report import plots, tables, viewer
from pdo_fit.report.fitted import Fitted
from pdo_fit.report.methods import counted, methods
from pdo_fit.report.rates import p_text
from pdo_fit.report.verdict import verdict

# Letters are left for the browser to draw, which is quicker, and covers every script. The salt makes pages repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "pdo-fit"}
_PIXELS_AN_INCH = 96
_MEANINGS = {
    "beta": "beta (β) is the weight of payoffs against habit: near 0 a participant follows habit, and the higher it "
    "is, the more payoffs decide. Its unit is one over the unit of payoff.",
    "habit_": "A habit is an action's log odds before any deliberation, against the first action of its kind.",
}


class Image(NamedTuple):
    source: str
    alt: str
    width: int
    height: int


def write_report(fit: Fitted, path: PathLike) -> None:
    """Write the page, whole or not at all."""
    with staged_file(path) as scratch:
        scratch.write_text(render(fit), encoding="utf-8", errors="replace", newline="\n")


def render(fit: Fitted) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = _asset("viewer.js")
    with matplotlib.style.context(["default", _SVG]):
        figures = _figures(fit)
    return environment.from_string(_asset("page.html")).render(
        **_words(fit),
        **figures,
        viewer=viewer.packed(fit) if len(fit.data.participants) > 1 else None,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _words(fit: Fitted) -> dict[str, Any]:
    about, data = fit.about, fit.data
    sizes = {"participant": len(data.participants), "trial": len(data), "free choice": about["n_choices"]}
    steps = range(1, about["task"]["horizon"] + 1)
    forced = int(data.table.filter([f"forced_{step}" for step in steps]).to_numpy(bool).sum())
    free = about["model"]["free"]
    return {
        "title": f"Fit of the {about['model']['agent']} agent to {about['task']['name']}",
        "size": ", ".join(counted(count, noun) for noun, count in sizes.items()),
        "approximate": fit._result.approximate,
        "verdict": verdict(fit),
        "glossary": " ".join(text for stem, text in _MEANINGS.items() if any(name.startswith(stem) for name in free)),
        "typical": tables.typical(fit),
        "population": tables.population(fit),
        "misfit": MISFIT,
        "left_out": tables.left_out(fit),
        "forced": counted(forced, "move") if forced else None,
        "methods": methods(fit),
    }


def _figures(fit: Fitted) -> dict[str, Any]:
    """The figures, each with the table or the words that go beside it."""
    sentences, terms = list(fit.contrasts()["text"]), fit.decompose()
    return {
        "effects": {"sentences": sentences, "image": _image(plots.contrasts(fit))} if sentences else None,
        "prior_posterior": _image(plots.prior_posterior(fit)),
        "participants": _part(plots.participants(fit), tables.by_participant(fit.participants(), "parameter")),
        "derived": _part(plots.derived(fit), tables.by_participant(fit.derived(), "quantity")),
        "decomposition": _part(plots.decomposition(fit), tables.by_participant(terms, "quantity"))
        if len(terms)
        else None,
        "predicted": _image(plots.predicted(fit)),
        "curves": _image(plots.learning_curves(fit)) if fit.about["model"]["learns"] else None,
        "checks": _checks(fit),
        "trace": None if fit._result.approximate else _image(plots.trace(fit)),
        "pairs": _image(plots.pairs(fit)),
    }


def _part(figure: Figure, table: tables.Table) -> dict[str, Any]:
    return {"image": _image(figure), "table": table}


def _checks(fit: Fitted) -> list[dict[str, Any]]:
    """The group's checks. The first one starts open, and so does any that fails."""
    return [
        {
            "view": row.view,
            "description": DESCRIPTIONS[row.view],
            "p": p_text(row.p),
            "fails": row.p < MISFIT,
            "open": row.p < MISFIT or i == 0,
            "image": _image(plots.checks(fit, row.view)),
        }
        for i, row in enumerate(fit.misfit().query("participant == ''").itertuples())
    ]


def _image(figure: Figure) -> Image:
    """An SVG for an `img` element, in which a browser runs no script."""
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(svg, format="svg", dpi=130, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    width, height = (round(inches * _PIXELS_AN_INCH) for inches in figure.get_size_inches())
    alt = " ".join(". ".join(text.get_text() for text in figure.texts).split())
    return Image(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", alt, width, height)


def _asset(name: str) -> str:
    return (resources.files("pdo_fit.report") / "assets" / name).read_text(encoding="utf-8")
