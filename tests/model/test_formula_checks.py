"""Formulas and covariates that would give a confident wrong effect draw a warning, and ordinary ones draw none."""

import numpy as np
import pandas as pd
import pytest
from bandit import TASK, setup_of, study
from generated_formulas import layout_of

import pdo_fit as pf
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.formula_checks import _stray, formula_findings

AGES = [23, 31, 45, 52, 38, 27, 60, 19]


def trials_with(**people):
    trials = study()
    who = pd.factorize(trials["participant"])[0]
    people = {"group": list("abababab"), "site": list("xxxxyyyy"), **people}
    between = {name: np.array(values)[who] for name, values in people.items()}
    return trials.assign(dose=np.arange(len(trials)) % 2 * 5.0, drug=["off", "on"] * (len(trials) // 2), **between)


def found(formula, trials=None, **people):
    trials = trials_with(**people) if trials is None else trials
    spec = pf.Model(TASK, parameters={"beta": pf.Free(formula)})._spec
    conditioned = ConditionedModel(spec, pf.read_choices(trials, TASK), layout_of(formula, trials), None)
    return {each.topic: each.message for each in formula_findings(conditioned)}


def test_the_warnings_reach_a_model_that_is_about_to_be_fitted():
    parameters = {"beta": pf.Free("1 + arm + age"), "habit_ask": 0.0, "habit_risky": 0.0}
    conditioned = setup_of(trials_with(arm=[1, 2, 3, 1, 2, 3, 1, 2], age=[-999, *AGES[1:]]), parameters)
    warnings = {each.topic for each in conditioned.findings if each.level == "warning"}
    assert warnings == {"no_random_intercept", "stray_value", "codes_as_slope"}


@pytest.mark.parametrize(
    "formula", ["1 + group", "0 + group", "1 + age", "1 + group + (1|site)", "1 + group + (0 + dose|participant)"]
)
def test_an_effect_between_participants_needs_a_random_intercept(formula):
    assert "Add (1|participant)" in found(formula, age=AGES)["no_random_intercept"]


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "0 + participant",
        "1 + group + (1|participant)",
        "1 + group + dose + (1 + dose|site/participant)",
        "1 + group + drug + (0 + drug|participant)",
        "1 + dose + (0 + dose|participant)",
        "1 + age + trial + can_ask + (1 + trial + can_ask|participant)",
    ],
)
def test_a_sound_formula_draws_no_warning(formula):
    assert not found(formula, age=AGES)


def test_one_participant_needs_no_random_effect():
    assert list(found("1 + drug", trials_with().query("participant == 'p0'"))) == ["one_participant"]


def test_an_effect_in_two_brackets_is_named():
    assert "Intercept.1|participant" in found("1 + (dose|participant) + (trial|participant)")["repeated_effect"]


@pytest.mark.parametrize("stray", [-999, -99, -9, -1, 999, 9999, 888])
def test_a_stray_value_is_named_with_its_participant(stray):
    message = found("1 + scale(age) + (1|participant)", age=[*AGES[:7], stray])["stray_value"]
    assert f"age is {stray} for p7, but otherwise lies from 23 to 60" in message


@pytest.mark.parametrize(
    ("values", "stray"),
    [
        ([-999, 12_000, 31_000, 48_000, 250_000], [-999]),
        ([-999, -998, -1.2, 0.3, 0.8], [-999, -998]),
        ([0, 1, 99], [99]),
        ([1, 2, 9], [9]),
        ([*sorted(AGES), 1987], [1987]),
        ([0, 1, 3, 9], []),
        ([0, 1, 10, 100], []),
        ([-1, 0, 1], []),
        ([-1, 1], []),
        ([88, 95, 99, 104, 120], []),
        ([77, 99, 101, 103], []),
        ([0, 25, 50, 99], []),
        ([99, 110, 115, 118], []),
    ],
)
def test_which_values_are_stray(values, stray):
    assert _stray(np.array(values, float)).tolist() == stray


def test_ordinary_covariates_are_seldom_taken_for_stray():
    rng = np.random.default_rng(0)
    kinds = {
        "age": lambda n: rng.integers(18, 90, n),
        "income": lambda n: rng.lognormal(10, 1.2, n).round(),
        "iq": lambda n: rng.normal(100, 15, n).round(),
        "symptoms": lambda n: rng.negative_binomial(1, 0.1, n),
        "change": lambda n: rng.normal(0, 6, n).round(),
        "z": lambda n: rng.standard_t(5, n),
    }
    for name, kind in kinds.items():
        flagged = sum(bool(len(_stray(np.unique(kind(n)).astype(float)))) for n in [8, 12, 24, 60] * 50)
        assert flagged <= 2, name


def test_codes_are_told_from_amounts():
    arms = [1, 2, 3, 1, 2, 3, 1, 2]
    assert "holds only 1, 2 and 3" in found("1 + arm + (1|participant)", arm=arms)["codes_as_slope"]
    assert not found("1 + factor(arm) + (1|participant)", arm=arms)
    assert not found("1 + scale(arm) + (1|participant)", arm=arms)
    assert not found("1 + arm + (1|participant)", arm=[1, 2] * 4)
    assert not found("1 + arm + (1|participant)", arm=[0, 5, 10, 20] * 2)
