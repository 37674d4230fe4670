"""A fit uses machine code only if it agrees with JAX. Faults are planted in the translation of `tanh`."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf
from pdo_fit._codegen import from_jax, functions, kernel, terms
from pdo_fit.api.model import spec_of
from pdo_fit.comparison.scoring.leave_participant_out import score_participants
from pdo_fit.fitting.fit import fit
from pdo_fit.fitting.sampler import Sampler
from pdo_fit.inference import backends
from pdo_fit.likelihood.totals import sequential
from pdo_fit.model.resolve import resolve

QUICK = Sampler(method="map", draws=50)


@pytest.fixture(scope="module")
def conditioned():
    """It makes the model anew. The posterior of `gain` lies near 10, which is far from the start."""
    pf.register_learner(
        "saturating",
        start=lambda: jnp.zeros(2),
        update=lambda state, actions, utilities: state + 0.3 * actions[0] * (utilities[0] - state),
        logits=lambda state, gain: 10 * jnp.tanh(gain / 20) * state,
        parameters={"gain": pf.Parameter(0.0)},
    )
    free = {"gain": pf.Free("1", mean="Normal(0, 10)")}
    model = pf.Model(pf.tasks.bandit(), "saturating", free)
    truth = pd.DataFrame({"participant": range(4), "gain": 10.0})
    data = pf.read_choices(model.simulate(pd.DataFrame({"repeats": [80]}), truth=truth, seed=1).choices, model.task)
    return lambda: resolve(spec_of(model), data)


@pytest.fixture(autouse=True)
def _forget_translations():
    sequential.trial_as_terms.cache_clear()
    yield
    sequential.trial_as_terms.cache_clear()


@pytest.fixture(scope="module")
def in_jax(conditioned):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDO_FIT_MACHINE_CODE", "0")
        switched_off = conditioned()
    assert not switched_off.likelihood.total().in_machine_code
    return fit(switched_off, QUICK, 1)


def notes(result):
    return [(each.level, each.message) for each in result.findings if each.topic == "machine_code"]


def test_sound_machine_code_is_used_and_nothing_is_said(conditioned, in_jax):
    model = conditioned()
    result = fit(model, QUICK, 1)
    assert model.likelihood.total().in_machine_code
    assert notes(result) == notes(in_jax) == []
    np.testing.assert_allclose(result.draws.group_level, in_jax.draws.group_level, rtol=1e-5)


def wrong_far_out(x):
    return functions.tanh(x) * terms.where(terms.less(0.25, x), 0.8, 1.0)


def no_translation(x):
    raise terms.UnsuitableError("it has no tanh")


@pytest.mark.parametrize(
    ("tanh", "said"),
    [
        (lambda x: functions.tanh(x) * 1.0001, "at the start"),
        (wrong_far_out, "in the posterior"),
        (no_translation, "because it has no tanh"),
    ],
)
def test_faulty_machine_code_gives_way_to_jax(conditioned, in_jax, tanh, said, monkeypatch):
    monkeypatch.setitem(from_jax._BY_ENTRY, "tanh", tanh)
    result = fit(conditioned(), QUICK, 1)
    ((level, message),) = notes(result)
    assert level == "note"
    assert said in message
    np.testing.assert_allclose(result.draws.group_level, in_jax.draws.group_level, rtol=1e-10)


def test_a_compiler_that_fails_gives_way_to_jax(conditioned, in_jax, monkeypatch):
    def fail(source):
        raise OSError("no executable memory")

    monkeypatch.setattr(kernel, "registered", fail)
    result = fit(conditioned(), QUICK, 1)
    assert "no executable memory" in notes(result)[0][1]
    np.testing.assert_array_equal(result.draws.group_level, in_jax.draws.group_level)


def test_a_wrong_gradient_is_a_fault_though_the_value_is_right(conditioned, monkeypatch):
    total = sequential.Recurrence.total

    def with_half_the_slope(self, start, parameters, data):
        return total(self, start, (parameters + jax.lax.stop_gradient(parameters)) / 2, data)

    monkeypatch.setattr(sequential.Recurrence, "total", with_half_the_slope)
    assert "gradient" in backends.fault_at_start(conditioned())


def test_a_comparison_does_not_score_with_faulty_machine_code(conditioned, in_jax, monkeypatch):
    def scores():
        return score_participants(conditioned(), in_jax.draws, np.random.default_rng(0)).fitted

    expected = scores()
    sequential.trial_as_terms.cache_clear()
    monkeypatch.setitem(from_jax._BY_ENTRY, "tanh", wrong_far_out)
    np.testing.assert_allclose(scores(), expected, rtol=1e-10)


def test_a_likelihood_that_is_nan_in_jax_is_not_sampled():
    pf.register_learner(
        "broken",
        start=lambda: jnp.zeros(2),
        update=lambda state, actions: state + actions[0],
        logits=lambda state, gain: gain * state + 0.0 * jnp.log(5 - state),
        parameters={"gain": pf.Parameter(0.0)},
    )
    task = pf.tasks.bandit()
    choices = pf.Model(task, "habit").simulate(pd.DataFrame({"repeats": [40]}), participants=2, seed=1).choices
    with pytest.raises(pf.InputError, match="0/0"):
        pf.Model(task, "broken", {"gain": pf.Free("1")}).fit(choices, seed=1, progress=False)
