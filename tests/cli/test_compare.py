"""`pdo-fit compare`."""

import pandas as pd
import pytest
from bandit import ONLY_BETA, TASK, study

import pdo_fit as pf
from pdo_fit.cli import main

OWN_TASK = """
import dataclasses
import pdo_fit as pf

def bandit():
    fields = {f.name: getattr(pf.tasks.cue_bandit(), f.name) for f in dataclasses.fields(pf.Task) if f.name[0] != "_"}
    return pf.Task(**fields | {"name": "mine"})
"""


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["compare", *map(str, arguments)])
    return stopped.value.code


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["a.nc"], "two or more"), (["a.nc", "./a.nc"], "given twice"), (["a.nc", "b.nc"], "no file a.nc")],
)
def test_bad_arguments_exit_with_2_and_write_nothing(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(*arguments, "--out", "out") == 2
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pdo_fit.FitWarning")
def test_saved_fits_are_compared(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN_TASK)
    exec(OWN_TASK, names := {})
    pdo, habit = pf.Model(TASK, parameters=ONLY_BETA), pf.Model(names["bandit"](), "habit", {"habit_risky": 0.0})
    sampler = {"seed": 1, "draws": 500, "progress": False}
    pdo.fit(study(), **sampler).save("pdo.nc")
    pdo.fit(study(), **sampler | {"draws": 10}).save("hasty.nc")
    pdo.fit(study().iloc[1:], **sampler).save("other.nc")
    habit.fit(study(), **sampler).save("habit.nc")

    assert run("pdo.nc", "habit.nc") == 2
    assert "--task FILE.py:FUNCTION" in capsys.readouterr().err
    assert run("habit.nc", "pdo.nc", "--task", "mine.py:bandit", "--out", "out") == 0
    assert "pdo is best" in capsys.readouterr().out
    assert pd.read_csv("out/comparison.csv")["model"].tolist() == ["pdo", "habit"] * 2
    assert (tmp_path / "out/comparison.png").is_file()
    assert run("pdo.nc", "hasty.nc", "--quiet") == 3
    assert "In the fit 'hasty.nc'" in capsys.readouterr().err
    assert run("pdo.nc", "other.nc") == 2
    assert "different data" in capsys.readouterr().err
