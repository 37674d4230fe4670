"""Runs that share lanes score, and play, as each does alone."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pdo_fit as pf
from pdo_fit._codegen import from_jax, terms
from pdo_fit.api.model import spec_of
from pdo_fit.data.runs import Lanes
from pdo_fit.likelihood import queries
from pdo_fit.likelihood.build import likelihood_for
from pdo_fit.likelihood.totals import sequential
from pdo_fit.likelihood.values import ParameterDraws

TASK = pf.tasks.bandit().with_learning(starts_afresh="session")
NAMES = ["beta", "learning_rate", "initial_value", "stickiness"]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40), st.randoms())
def test_every_run_lies_whole_and_in_order_in_a_grid_of_little_more_than_the_trials(lengths, random):
    run = np.repeat(np.arange(len(lengths)), lengths)
    random.shuffle(run)
    lanes = Lanes.of(run)
    played, firsts = lanes.trial.T[lanes.real.T], np.flatnonzero(lanes.begins.T[lanes.real.T])
    found = sorted(each.tolist() for each in np.split(played, firsts[1:]))
    assert found == sorted(np.flatnonzero(run == each).tolist() for each in range(len(lengths)))
    np.testing.assert_array_equal(lanes.trial.ravel()[lanes.cell], np.arange(len(run)))
    assert len(lanes.trial) == max(lengths)
    assert lanes.trial.size <= 2.5 * len(run)


def _uneven():
    """Fourteen people with one to three sessions of very different lengths, each in two halves, and missed trials."""
    rng, tables = np.random.default_rng(0), []
    for person in range(14):
        for session in range(1 + person % 3):
            size = 30 if (person, session) == (4, 1) else rng.integers(1, 20)
            table = pd.DataFrame({"participant": f"p{person:02}", "session": session, "trial": np.arange(size)})
            tables.append(table.assign(action=rng.integers(1, 3, size), reward=rng.integers(2, size=size)))
    table = pd.concat(tables, ignore_index=True).astype({"action": "Int64", "reward": "Int64"})
    table.loc[rng.random(len(table)) < 0.1, ["action", "reward"]] = None
    data = pf.read_choices(table, TASK)
    keys = [data.table["participant"], data.table["session"], data.table["trial"] >= 6]
    return data, data.table.groupby(keys, sort=False).ngroup().to_numpy()


def _by_hand(table, row, link_values):
    """Each trial's log-probability under sticky Q-learning."""
    terms = np.zeros(len(table))
    for trials in table.groupby(["participant", "session"]).indices.values():
        q, last = np.full(2, link_values[2, row[trials[0]]]), np.zeros(2)
        for trial in trials:
            log_beta, log_odds, _, stickiness = link_values[:, row[trial]]
            action, paid = table["action_1"].iat[trial], table["payoff_1"].iat[trial]
            if pd.isna(action):
                last = np.zeros(2)
                continue
            logits, chosen = np.exp(log_beta) * q + stickiness * last, TASK.actions.index(action)
            terms[trial], last = logits[chosen] - np.logaddexp(*logits), np.eye(2)[chosen]
            q[chosen] += (paid - q[chosen]) / (1 + np.exp(-log_odds))
    return terms


@pytest.fixture
def always_machine_code(monkeypatch):
    monkeypatch.setattr(queries, "_SHARES_CODE", 0)


@pytest.mark.usefixtures("always_machine_code")
def test_every_form_of_the_likelihood_is_that_of_a_plain_loop():
    data, row = _uneven()
    likelihood = likelihood_for(spec_of(pf.Model(TASK, "q_learning")).bound, data, row, NAMES, {})
    policies, rng = likelihood.policies, np.random.default_rng(1)
    assert policies.groups.begins is not None
    assert likelihood.cost < 1.2 * 2 * len(data)
    draws = rng.normal(0, 0.7, (2, len(NAMES), row.max() + 1))
    expected = np.array([_by_hand(data.table, row, each) for each in draws])

    some = np.arange(len(data))[::-3]
    np.testing.assert_allclose(likelihood.by_trial(ParameterDraws.of(draws), some), expected[:, some], atol=1e-12)
    for form in (likelihood, likelihood.in_jax()):
        np.testing.assert_allclose(form.by_decision(draws[0]), expected[0, likelihood.decisions.trial], atol=1e-12)
    by_person = [np.bincount(policies.participant, each) for each in expected]
    np.testing.assert_allclose(likelihood.by_participant(ParameterDraws.of(draws)), by_person, atol=1e-11)
    assert policies.in_machine_code

    direction, weights = rng.normal(size=draws[0].shape), rng.normal(size=14)
    higher, lower = (_by_hand(data.table, row, draws[0] + step * direction) for step in (1e-6, -1e-6))
    slope = weights[policies.participant] @ (higher - lower) / 2e-6
    gradient = jax.jit(jax.grad(lambda x, total: weights[policies.owner] @ total.by_row(x)))
    for higher_order in (False, True):
        assert np.vdot(gradient(draws[0], likelihood.total(higher_order)), direction) == pytest.approx(slope, 1e-6)


@pytest.mark.usefixtures("always_machine_code")
def test_policies_in_a_large_graph_are_jaxs():
    model = pf.Model(pf.tasks.beads(), "pdo", {"lapse": 0.05})
    truth = pd.DataFrame({"participant": range(11), "beta": np.geomspace(0.1, 5, 11)})
    data = pf.read_choices(model.simulate(pd.DataFrame({"repeats": [3]}), truth=truth, seed=0).choices, model.task)
    row = pd.factorize(data.table["participant"])[0]
    likelihood = likelihood_for(spec_of(model).bound, data, row, ["beta"], {"lapse": 0.05})
    point = np.random.default_rng(0).normal(size=(1, 11))
    found = likelihood.policies.log_probabilities(point)
    expected = likelihood.policies.log_probabilities_at(likelihood.policies.to_params(point))
    np.testing.assert_allclose(np.exp(found), np.exp(expected), rtol=1e-10)
    assert likelihood.policies.policy_fn.is_large
    assert likelihood.policies.in_machine_code


def test_machine_code_that_goes_wrong_at_some_values_gives_way_to_jax(monkeypatch):
    def wrong_far_out(x):
        return terms.exp(x) * terms.where(terms.less(x, -8.0), 2.0, 1.0)

    monkeypatch.setitem(from_jax._BY_ENTRY, "exp", wrong_far_out)
    monkeypatch.setattr(sequential, "trial_as_terms", sequential.trial_as_terms.__wrapped__)
    data, row = _uneven()
    likelihood = likelihood_for(spec_of(pf.Model(TASK, "q_learning")).bound, data, row, NAMES, {})
    near = np.zeros((len(NAMES), row.max() + 1))
    far = near + np.array([[3.0], [0], [0], [0]])
    for draws, stays in (([near], True), ([near, far], False)):
        found = likelihood.by_trial(ParameterDraws.of(np.array(draws)), np.arange(len(data)))
        np.testing.assert_allclose(found, [_by_hand(data.table, row, each) for each in draws], atol=1e-12)
        assert likelihood.policies.in_machine_code == stays


def test_a_simulated_run_starts_afresh_though_it_follows_another_in_its_lane():
    """This learner takes the arm that paid until the end of the run, and before that either."""
    task = pf.tasks.bandit(arm_odds_1=1.0, arm_odds_2=0.0).with_learning(starts_afresh="session")
    model = pf.Model(task, "q_learning", {"beta": 100.0, "learning_rate": 1.0})
    design = pd.DataFrame({"session": np.repeat(np.arange(41), [60] + [6] * 40)})
    choices = model.simulate(design, participants=5, seed=0).choices
    is_best = choices["action_1"] == task.actions[0]
    by_run = is_best.groupby([choices["participant"], choices["session"]])
    assert (is_best == by_run.cummax()).all()
    assert 0.38 < by_run.first().mean() < 0.62
