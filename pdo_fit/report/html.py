"""What the pages share: templates that escape all text, and figures as inline images."""

import base64
import io
from contextlib import AbstractContextManager
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from pdo_fit.files import PathLike, staged_file

# Letters are left for the browser to draw, which is quicker, and covers every script. The salt makes pages repeatable.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "pdo-fit"}
_PIXELS_AN_INCH = 96


class Image(NamedTuple):
    source: str
    alt: str
    width: int
    height: int


def house_style() -> AbstractContextManager[None]:
    """Within this, the user's own matplotlib settings do not reach a figure."""
    return matplotlib.style.context(["default", _SVG])


def image(figure: Figure) -> Image:
    """An SVG for an `img` element, in which a browser runs no script."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", dpi=130, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    width, height = (round(inches * _PIXELS_AN_INCH) for inches in figure.get_size_inches())
    alt = " ".join(". ".join(text.get_text() for text in figure.texts).split())
    return Image(f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}", alt, width, height)


def asset(name: str) -> str:
    return (resources.files("pdo_fit.report") / "assets" / name).read_text(encoding="utf-8")


def fill(template: str, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(style=asset("page.css"), **content)


def write_page(page: str, path: PathLike) -> None:
    """Whole or not at all."""
    with staged_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace", newline="\n")
