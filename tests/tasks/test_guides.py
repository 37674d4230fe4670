"""What each built-in task says of itself, and the worlds that its simulations play in."""

import io
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from expected import APPROXIMATE, OF_SMALL_STUDIES, warned

import pdo_fit as pf
from pdo_fit.agents.registry import AGENTS
from pdo_fit.pomdp.guide import GUIDES, guide_of


def at_random(task, design, people=100, **values):
    truth = pd.DataFrame({"participant": [f"p{i}" for i in range(people)], "lapse": 0.0, **values})
    return pf.Model(task, "habit").simulate(pd.DataFrame(design), truth=truth, seed=1).choices


def test_every_built_in_task_has_a_guide_and_no_other_has():
    assert sorted(GUIDES) == pf.tasks.__all__
    assert guide_of(pf.tasks.bandit(3, arm_sd=1)) is GUIDES["bandit"]
    assert guide_of(replace(pf.tasks.bandit())) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", pf.tasks.__all__)
def test_a_typical_study_is_simulated_read_back_and_pictured(name):
    task, guide, rng = pf.tasks.built_in(name)(), GUIDES[name], np.random.default_rng(0)
    models = {agent: pf.Model(task, agent, typical) for agent, typical in guide.agents.items()}
    standard = next(iter(models))
    truth = guide.truth(standard, models[standard]._spec.bound.parameters, 3, rng)
    trials = pf.Model(task, standard).simulate(guide.design(task, rng), truth=truth, seed=1).choices
    data = pf.read_choices(trials, task)
    assert data.left_out.empty
    if guide.picture:
        pd.testing.assert_frame_equal(guide.picture.table(data.table), guide.picture.table(trials))
        assert len(guide.picture.table(trials)) >= 4
        assert len(pf.read_choices(pd.read_csv(io.StringIO(guide.example)), task)) == 2


def test_the_stay_probabilities_are_those_counted_from_the_file(shared):
    rows = pd.read_csv(shared / "data/zorowitz2023_two_step/choices.csv.gz", nrows=5 * 201)
    rows["stay"] = rows["action_1"].shift(-1) == rows["action_1"]
    counted = rows.query("trial < 201").groupby(["common", "reward", "participant"])["stay"].mean()
    trials, picture = pf.read_choices(rows, pf.tasks.two_step()).table, GUIDES["two_step"].picture
    table = picture.table(trials)
    assert table[["line", "x"]].iloc[0].tolist() == ["common", "rewarded"]
    np.testing.assert_allclose(table["value"], counted.groupby(["common", "reward"]).mean()[::-1])
    coin = pd.DataFrame([[0.5, 0.5, 0, 0]] * len(trials), columns=pf.tasks.two_step().actions)
    np.testing.assert_allclose(picture.table(trials, coin)["value"], 0.5)


def test_choices_are_lined_up_around_each_reversal():
    trials = pd.DataFrame({"participant": list("aaaaabb"), "best": [1, 1, 2, 2, 2, 3, 3], "action_1": list("1113233")})
    picture = GUIDES["reversal_bandit"].picture
    lines = picture.table(trials).pivot(index="line", columns="x", values="value")
    assert list(lines) == [-2, -1, 0, 1, 2]
    assert lines.loc[["best before", "best after"]].to_numpy().tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert picture.table(trials.drop(columns="best")).empty


@pytest.mark.slow
def test_the_worlds_pay_as_their_rules_say():
    arms = {"arm_odds_1": [1], "arm_mean_1": 3, "arm_sd": 2, "arm_odds_2": 0, "miss_value": -1, "repeats": 100}
    paid = at_random(pf.tasks.bandit(), arms).groupby("action_1")["payoff_1"].agg(["mean", "std"])
    np.testing.assert_allclose(paid, [[3, 2], [-1, 0]], atol=0.1)
    decks = at_random(pf.tasks.iowa_gambling(), {"repeats": [1000]}).groupby("action_1")["payoff_1"].mean()
    np.testing.assert_allclose(decks, [-25, -25, 25, 25], atol=8)
    cues = at_random(pf.tasks.go_no_go(), {"repeats": [200]}).groupby(["action_1", "observation_0"])["payoff_1"].mean()
    np.testing.assert_allclose(cues, [0.8, 0.2, -0.2, -0.8, 0.2, 0.8, -0.8, -0.2], atol=0.03)
    balloons = at_random(pf.tasks.balloon(8), {"repeats": [100]}, habit_collect=-50.0)
    bursts = (balloons.filter(like="observation") == "burst").mean()
    np.testing.assert_allclose(bursts, 1 / 8, atol=0.015)


def test_a_design_without_a_schedule_keeps_its_blocks_whole():
    trials = at_random(pf.tasks.stimulus_response(), {"block": [2, 1], "set_size": 2, "repeats": 5}, people=1)
    assert trials["block"].tolist() == [1] * 5 + [2] * 5


@pytest.mark.slow
@warned(APPROXIMATE, *OF_SMALL_STUDIES)
def test_a_stored_fit_keeps_its_own_agent_of_a_standard_name(tmp_path):
    def fitted(file):
        model = pf.Model(pf.tasks.bandit(), "kalman", {"beta": pf.Free("1"), "habit_2": 0, **others})
        model.fit(rows, method="map", seed=1, progress=False).save(tmp_path / file)

    rows = pd.DataFrame({"trial": range(12), "choice": [1, 1, 2] * 4, "outcome": [3, 2, -1] * 4})
    others = {"drift": 0.5, "exploration_bonus": 0.0}
    fitted("ours.nc")
    with patch.dict(AGENTS):
        rule = {"start": lambda: 0.0, "update": lambda state: state, "logits": lambda beta: {"1": beta}}
        pf.register_learner("kalman", **rule, parameters={"beta": pf.Parameter(1.0)})
        others = {}
        fitted("theirs.nc")
        assert pf.load(tmp_path / "ours.nc").decisions()["probability"][0] == pytest.approx(0.5)
        assert pf.load(tmp_path / "theirs.nc").decisions()["probability"][0] > 0.51
    with pytest.raises(pf.InputError, match="needs the fit's agent, 'kalman'"):
        pf.load(tmp_path / "theirs.nc").decisions()
    with pytest.raises(pf.InputError, match="not what other choices would have paid"):
        pf.load(tmp_path / "ours.nc").simulate()
