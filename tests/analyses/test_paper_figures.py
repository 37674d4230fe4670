import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "analyses/paper_figures.py"


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(SCRIPT), "--out", str(out)])
        runpy.run_path(str(SCRIPT), run_name="__main__")
    assert sorted(path.name for path in out.iterdir()) == ["figure_3.png", "figure_4.png", "paper_figures.csv"]
    return pd.read_csv(out / "paper_figures.csv")


def test_the_points_are_the_authors(points, shared):
    wanted = pd.read_csv(shared / "reference/paper_figures.csv").drop(columns="beta_figure")
    got = points[points["agent"].isin(["pdo", "expected_value"]) & points["cue_cost"].isin(wanted["cue_cost"])]
    assert len(got) == 81
    np.testing.assert_allclose(got[wanted.columns], wanted, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("agent", "threshold", "beyond"), [("expected_value", 1, 0), ("efe", np.log(2), 0), ("sophisticated", 1.5, -0.5)]
)
def test_each_rival_gives_up_the_cue_where_it_should(points, agent, threshold, beyond):
    line = points[points["agent"] == agent]
    wanted = np.where(line["cue_cost"] < threshold, 1 - line["cue_cost"], beyond)
    np.testing.assert_allclose(line["expected_utility"], wanted, rtol=0, atol=1e-8)
