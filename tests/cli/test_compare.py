"""`pdo-fit compare`."""

import re

import pandas as pd
import pytest
from bandit import ONLY_BETA, TASK, study
from expected import OF_SMALL_STUDIES, warned

import pdo_fit as pf

OWN_TASK = """
import dataclasses
import pdo_fit as pf

def bandit():
    fields = {f.name: getattr(pf.tasks.cue_bandit(), f.name) for f in dataclasses.fields(pf.Task) if f.name[0] != "_"}
    return pf.Task(**fields | {"name": "mine"})
"""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["a.nc"], "two or more"), (["a.nc", "./a.nc"], "given twice"), (["a.nc", "b.nc"], "no file a.nc")],
)
def test_bad_arguments_exit_with_2_and_write_nothing(arguments, words, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    ran = command("compare", *arguments, "--out", "out")
    assert ran.status == 2
    assert words in ran.err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@warned(*OF_SMALL_STUDIES)
def test_saved_fits_are_compared(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_TASK)
    exec(OWN_TASK, names := {})
    pdo, habit = pf.Model(TASK, parameters=ONLY_BETA), pf.Model(names["bandit"](), "habit", {"habit_risky": 0.0})
    sampler = {"seed": 1, "draws": 500, "progress": False}
    pdo.fit(study(), **sampler).save("pdo.nc")
    pdo.fit(study(), **sampler | {"draws": 10}).save("hasty.nc")
    pdo.fit(study().iloc[1:], **sampler).save("other.nc")
    habit.fit(study(), **sampler).save("habit.nc")

    ran = command("compare", "pdo.nc", "habit.nc")
    assert ran.status == 2
    assert "--task FILE.py:FUNCTION" in ran.err
    ran = command("compare", "habit.nc", "pdo.nc", "--task", "mine.py:bandit", "--out", "out")
    assert ran.status == 0
    assert "pdo is best" in ran.out
    assert pd.read_csv("out/comparison.csv")["model"].tolist() == ["pdo", "habit"] * 2
    assert (tmp_path / "out/comparison.png").is_file()
    links = re.findall(r'<a href="(.*?)">', (tmp_path / "out/comparison.html").read_text(encoding="utf-8"))
    assert links == ["comparison_2_pdo.html", "comparison_1_habit.html"]
    assert "Fit of the habit agent" in (tmp_path / "out" / links[1]).read_text(encoding="utf-8")
    ran = command("compare", "pdo.nc", "hasty.nc", "--quiet")
    assert ran.status == 3
    assert "In the fit 'hasty.nc'" in ran.err
    ran = command("compare", "pdo.nc", "other.nc")
    assert ran.status == 2
    assert "different data" in ran.err
