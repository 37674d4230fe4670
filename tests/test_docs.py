"""Run the manual's examples, page by page, in a folder that has a copy of data/.

A block whose first line is `# name.ext` is saved as that file. Other Python blocks run in order, and so do the
`pdo-fit` lines of `sh` blocks.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from expected import APPROXIMATE, OF_SMALL_STUDIES, warned

import pdo_fit as pf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@warned(APPROXIMATE, *OF_SMALL_STUDIES)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if {"python", "sh"} & dict(blocks(page)).keys()], ids=lambda page: page.name
)
def test_the_examples_run(page, command, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text[named.end() :], encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            for line in re.findall(r"^pdo-fit (.*)", text, re.MULTILINE):
                ran = command(*shlex.split(line, comments=True))
                assert ran.status == 0, ran.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]


def test_the_reference_names_the_public_interface():
    reference, report = ((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("reference", "report"))
    assert [name for name in pf.__all__ if f"`{name}`" not in reference] == []
    assert [name for name in pf.plots.__all__ if f"`{name}(" not in report] == []
