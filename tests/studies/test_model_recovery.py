"""Model recovery."""

import pandas as pd
import pytest
from bandit import ONLY_BETA, TASK
from expected import OF_SMALL_STUDIES, SHORT_CHAINS, SOME_REPLICATES, warned

import pdo_fit as pf

pytestmark = warned(SHORT_CHAINS, SOME_REPLICATES)

DESIGN = pd.DataFrame({"can_ask": [1, 0], "repeats": [24, 8]})
# The planner has no habit of asking, and cannot mimic one this strong. A reluctance to ask would pass for its cost.
TRUTH = pd.DataFrame({"participant": [f"p{i}" for i in range(8)], "beta": 0.8, "habit_ask": 2.0})


def test_models_of_different_tasks_are_refused():
    with pytest.raises(pf.InputError, match="different tasks"):
        pf.recover_models([pf.Model(TASK), pf.Model(pf.tasks.tmaze(), "habit")])
    with pytest.raises(pf.InputError, match="its own column 'tie'"):
        pf.recover_models({"pdo": pf.Model(TASK), "tie": pf.Model(TASK, "habit")})


@pytest.mark.slow
@warned("The fits differ in their free or fixed parameters", *OF_SMALL_STUDIES)
def test_distinct_models_are_recovered_and_twins_tie():
    pdo, habit = pf.Model(TASK, parameters=ONLY_BETA), pf.Model(TASK, "habit", {"habit_risky": 0.0})
    study = {"truth": TRUTH, "seed": 1, "draws": 500, "progress": False}
    result = pf.recover_models({"pdo": pdo, "twin": pdo, "habit": habit}, DESIGN, **study)
    assert result.confusion.idxmax(axis=1).to_dict() == {"pdo": "tie", "twin": "tie", "habit": "habit"}
    assert result.confusion.sum(axis=1).tolist() == [1, 1, 1]
    assert result.table.query("true == 'pdo' and model == 'habit'")["standing"].tolist() == ["worse"]
    cells = [text.get_text() for text in pf.plots.confusion(result).axes[0].texts if "%" in text.get_text()]
    assert cells == [f"{share:.0%}" for share in result.confusion.to_numpy().ravel()]

    hasty = pf.recover_models([pdo, habit], DESIGN, **study | {"draws": 10})
    assert hasty.confusion["undecided"].tolist() == [1, 1]
    assert hasty.findings[-1].level == "untrusted"
