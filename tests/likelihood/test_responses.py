"""Likelihoods with reaction times, for planners, learners and mixtures, against densities worked out by hand."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from bandit import ONLY_BETA, TASK, by_hand, setup_of, study
from scipy import stats
from scipy.special import expit, logsumexp

import pdo_fit as pf
from pdo_fit.api.inputs import as_played
from pdo_fit.api.model import spec_of
from pdo_fit.inference.whitened import whiten
from pdo_fit.likelihood.any_response import ResponseLikelihood
from pdo_fit.likelihood.responses.choice import CHOICE
from pdo_fit.likelihood.values import ParameterDraws
from pdo_fit.model.conditioned import condition_on
from pdo_fit.model.resolve import resolve

WHO = np.repeat(np.arange(8), 32)
BETA, LOG_TIME, SPREAD = np.linspace(0.3, 1.2, 8), np.linspace(-0.7, 0.4, 8), 0.4
PAST_THE_WALL = {"contaminant": 0, "non_decision": pf.Free(mean="Normal(0, 1)")}
PLAIN = {"time_spread": SPREAD, "non_decision": 0, "contaminant": 0}


def conditioned_on(model, data):
    return condition_on(*as_played(spec_of(model), data, ask_the_choices=False))


@pytest.fixture(scope="module")
def data():
    times = np.random.default_rng(0).lognormal(LOG_TIME[WHO], SPREAD, (2, len(WHO)))
    return pf.read_choices(study().assign(rt_1=times[0], rt_2=times[1]), TASK)


def density_of_times(table, log_time):
    """By trial. A first move that had no alternative is no decision, and its time is not scored."""
    first, second = (stats.lognorm.logpdf(table[name], SPREAD, scale=np.exp(log_time)) for name in ("rt_1", "rt_2"))
    return first * table["can_ask"].to_numpy() + second


@pytest.fixture(scope="module")
def case(data):
    """The likelihood, and link values of β and the mean log time for each participant."""
    model = pf.Model(TASK, parameters={**ONLY_BETA, **PLAIN, "log_time": pf.Free()}, response="lognormal")
    return conditioned_on(model, data).likelihood, np.array([np.log(BETA), LOG_TIME])


def test_every_sum_is_the_joint_density_of_choices_and_times(case, data):
    likelihood, links = case
    expected = by_hand(data.table, BETA[WHO]) + density_of_times(data.table, LOG_TIME[WHO])
    draws = ParameterDraws.of(links[None])
    np.testing.assert_allclose(likelihood.of_every_trial({"beta": BETA, "log_time": LOG_TIME}), expected)
    np.testing.assert_allclose(likelihood.by_trial(draws, np.array([40, 3]))[0], expected[[40, 3]])
    np.testing.assert_allclose(likelihood.by_participant(draws)[0], np.bincount(WHO, expected))
    assert likelihood.without(np.arange(9)).by_decision(links).sum() == pytest.approx(expected[9:].sum())


def test_the_information_is_a_normals_and_replicates_have_the_models_times(case):
    likelihood, links = case
    # The mean of 16 replicates of 448 squared standard normals has a standard error of 1.7%.
    information = likelihood.fisher(links)[1][:, 1, 1].sum()
    assert information == pytest.approx(len(likelihood.decisions.trial) / SPREAD**2, rel=0.07)
    times = likelihood.sample(np.random.default_rng(0), links)["rt"]
    assert stats.kstest((np.log(times) - LOG_TIME[WHO[likelihood.decisions.trial]]) / SPREAD, "norm").pvalue > 0.001


def test_the_counts_of_choices_give_what_the_general_form_does(monkeypatch):
    """With enough replicates that the general form's information has a standard error under 1%."""
    monkeypatch.setattr("pdo_fit.likelihood.any_response._FEWEST_REPLICATES", 1_000)
    monkeypatch.setattr("pdo_fit.likelihood.any_response._MOST_REPLICATES", 1_000)
    counted = setup_of(study()).likelihood
    general, links = ResponseLikelihood(counted.policies, CHOICE), np.log([BETA])
    np.testing.assert_allclose(general.pointwise({"beta": BETA}), counted.pointwise({"beta": BETA}))
    (scores, estimated), (exact_scores, exact) = general.fisher(links), counted.fisher(links)
    np.testing.assert_allclose(scores, exact_scores)
    assert estimated.sum() == pytest.approx(exact.sum(), rel=0.04)


def test_each_component_of_a_mixture_may_have_its_own_times(data):
    agents = {"keen": {"beta": 1.0, "log_time": 0.2}, "idle": {"beta": 0.2, "log_time": -0.5}}
    model = pf.Model(TASK, parameters=PLAIN, mixture={"over": "participant", "agents": agents}, response="lognormal")
    terms = [
        by_hand(data.table, own["beta"]) + density_of_times(data.table, own["log_time"]) for own in agents.values()
    ]
    expected = logsumexp([np.bincount(WHO, each) for each in terms], axis=0) - np.log(2)
    np.testing.assert_allclose(np.bincount(WHO, model.log_likelihood(data)), expected)

    played = model.simulate(
        pd.DataFrame({"repeats": [200]}),
        truth=pd.DataFrame({"participant": ["a", "b"], "agent": list(agents), "habit_ask": 0}),
        seed=1,
    )
    means = np.log(played.choices["rt_2"]).groupby(played.choices["participant"]).mean()
    np.testing.assert_allclose(means, [0.2, -0.5], atol=4 * SPREAD / np.sqrt(200))


def test_a_missed_response_is_censored_and_a_blank_time_leaves_the_choice():
    """The mean log time rises with the entropy of a Q-learner's policy. The last trial is missed too."""
    trials = pd.DataFrame({"trial": range(1, 6), "choice": [1, None, 2, 1, None], "reward": [1, None, 0, 1, None]})
    trials["rt"] = [0.8, -1, None, 1.2, None]
    values = {"beta": 2.0, "learning_rate": 0.5, "log_time": -0.4, "time_entropy": 0.7, "time_spread": 0.5}
    model = pf.Model(pf.tasks.bandit(), "q_learning", response={"rt": "lognormal", "deadline": 2})
    first = expit(2.0 * np.array([0, 0.5, 0.5, 0.5, 0.75]))
    times = stats.lognorm(0.5, 0.3, np.exp(-0.4 + 0.7 * stats.bernoulli(first).entropy()))
    whole = 0.9 * first * times.pdf([0.8, 1, 1, 1.2, 1]) + 0.1 / 2 / 2
    missed, blank = 0.9 * times.sf(2), 0.9 * (1 - first) + 0.1 / 2
    expected = [whole[0], missed[1], blank[2], whole[3], missed[4]]
    np.testing.assert_allclose(np.exp(model.log_likelihood(trials, **values, contaminant=0.1)), expected)


def test_the_share_of_simulated_misses_at_each_move_is_the_likelihoods():
    fixed = {**ONLY_BETA, **PLAIN, "beta": 1.0, "log_time": 0.0}
    model = pf.Model(TASK, parameters=fixed, response={"rt": "lognormal", "deadline": 1.4})
    trials, late = model.simulate(pd.DataFrame({"repeats": [4_000]}), 1, seed=1).choices, stats.lognorm.sf(1.4, SPREAD)
    missed = trials[["action_1", "action_2"]].isna()
    np.testing.assert_allclose(missed.mean(), [late, 1 - (1 - late) ** 2], atol=0.025)
    assert missed.to_numpy().tolist() == trials[["rt_1", "rt_2"]].isna().to_numpy().tolist()
    terms, second = np.asarray(model.log_likelihood(trials)), (missed["action_2"] & ~missed["action_1"]).to_numpy()
    np.testing.assert_allclose(terms[missed["action_1"]], np.log(late))
    asked = (trials["action_1"] == "ask").to_numpy()
    rest = terms - np.log(late) - stats.lognorm.logpdf(trials["rt_1"], SPREAD)
    assert np.exp(rest[second & asked]) + np.exp(rest[second & ~asked][0]) == pytest.approx(1)


TWO = {"one": {"agent": "q_learning", "boundary": pf.Free("1")}, "other": {"agent": "habit"}}
MODELS = {
    "learner": lambda: pf.Model(pf.tasks.bandit(), "q_learning", response={"rt": "diffusion", "deadline": 1.0}),
    "no misses": lambda: pf.Model(pf.tasks.bandit(), "q_learning", {"contaminant": 0}, response="diffusion"),
    "two moves": lambda: pf.Model(
        pf.tasks.two_step(), "hybrid", {"log_time": pf.Free("1 + kl + gap + first_move")}, response="lognormal"
    ),
    "several cues": lambda: pf.Model(pf.tasks.stimulus_response(2, 3), "q_learning", response="diffusion"),
    "several cues, with misses": lambda: pf.Model(
        pf.tasks.stimulus_response(2, 3),
        "q_learning",
        {"log_time": pf.Free("1 + kl + gap")},
        response={"rt": "lognormal", "deadline": 1.2},
    ),
    "deep planner": lambda: pf.Model(pf.tasks.beads(), response="race"),
    "states": lambda: pf.Model(pf.tasks.bandit(), mixture={"over": "trial", "agents": TWO}, response="diffusion"),
}


@pytest.mark.parametrize(
    "name", [*list(MODELS)[:1], *(pytest.param(each, marks=pytest.mark.slow) for each in list(MODELS)[1:])]
)
def test_machine_code_gives_the_value_and_the_score_that_jax_does(name):
    model = MODELS[name]()
    conditioned = resolve(
        *as_played(
            spec_of(model), model.simulate(pd.DataFrame({"repeats": [30]}), 3, seed=1).choices, ask_the_choices=False
        )
    )
    likelihood, plain = conditioned.likelihood, conditioned.likelihood.in_jax()
    centres = [conditioned.spec.bound.parameters[each].centre for each in likelihood.parameters]
    links = np.array(centres)[:, None] + np.random.default_rng(0).normal(0, 0.2, (len(centres), 3))
    assert likelihood.total().in_machine_code
    value, gradient = jax.jit(jax.value_and_grad(lambda links: likelihood.total()(links)))(links)
    assert value == pytest.approx(plain.by_decision(links).sum())
    np.testing.assert_allclose(gradient.T, plain.fisher(links)[0], rtol=1e-7, atol=1e-8)


def test_without_contaminants_no_position_of_the_sampler_is_past_the_wall():
    model = pf.Model(pf.tasks.two_choice(), parameters=PAST_THE_WALL, response={"rt": "diffusion", "drift": "formula"})
    truth = pd.DataFrame({"participant": ["a", "b"], "drift_rate": 1.0, "non_decision": [0.2, 0.4]})
    trials = model.simulate(pd.DataFrame({"repeats": [15]}), truth=truth, seed=1).choices
    conditioned = resolve(*as_played(spec_of(model), trials))
    whitened, fastest = whiten(conditioned), trials.groupby("participant")["rt"].min().to_numpy()
    positions = np.random.default_rng(0).normal(0, 2, (200, whitened.size))
    draws = jax.device_get(jax.jit(jax.vmap(whitened.draw))(positions))
    non_decision = np.exp(
        conditioned.regression.link_values(draws)[:, conditioned.likelihood.parameters.index("non_decision")]
    )
    assert (non_decision <= fastest * (1 + 1e-12)).all()
    nearest = np.argsort((fastest - non_decision).min(axis=1))[20]
    assert (non_decision[nearest] / fastest).max() > 0.97

    # The bend is an exact change of variables: with and without it, the same effects have the same density.
    def density_of_effects(target, position):
        def unknowns(position):
            at = target.unwhiten(position)
            return jax.numpy.concatenate([at.draw.sds, at.group_level, at.individual.ravel()])

        return target.log_density(position) - jax.numpy.linalg.slogdet(jax.jacfwd(unknowns)(position))[1]

    @jax.jit
    def both(position):
        straight, at = type(whitened)(**vars(whitened) | {"wall": None}), whitened.unwhiten(position)
        same = straight.with_effects(position, at.group_level, at.individual)
        back = whitened.with_effects(same, at.group_level, at.individual)
        return density_of_effects(whitened, position), density_of_effects(straight, same), back

    bent, straight, back = both(positions[nearest])
    assert bent == pytest.approx(straight)
    np.testing.assert_allclose(back, positions[nearest], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1 + kl + (1|participant)", {"log_time": "1 + (1|participant)", "time_kl": "1 + (1|participant)"}),
        (
            "gap * cue_cost + (1 + gap|participant)",
            {"log_time": "1 + cue_cost + (1|participant)", "time_gap": "1 + cue_cost + (1|participant)"},
        ),
        ("1 + entropy", {"log_time": "1 + entropy"}),  # the data have a column of that name
    ],
)
def test_a_formula_may_name_how_hard_the_decision_was(data, formula, expected):
    model = pf.Model(TASK, parameters={"log_time": pf.Free(formula)}, response="lognormal")
    spec, _ = as_played(spec_of(model), data.table.assign(entropy=WHO))
    assert {name: free.formula for name, free in spec.free.items()} == expected


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"response": "difusion"}, "Did you mean 'diffusion'"),
        ({"response": {"deadline": 3}}, "needs a model of the times"),
        ({"response": {"rt": "race", "drift": "published"}}, "Only a diffusion"),
        ({"response": {"rt": "race", "deadline": "3s"}}, "number of seconds"),
        ({"response": "race", "parameters": {"lapse": pf.Free()}}, "contaminant takes the place of lapse"),
        ({"response": {"rt": "diffusion", "drift": "formula"}, "agent": "kalman"}, "no agent is used"),
        ({"response": "race", "mixture": {"over": "move", "agents": TWO}}, "cannot have its own boundary"),
        ({"response": "diffusion"}, "offers 3. Use race"),
    ],
)
def test_slips_are_refused_with_their_remedy(arguments, says):
    trials = pd.DataFrame({"choice": [1, 2, 3], "reward": 1, "rt": 0.7})
    with pytest.raises(pf.InputError, match=says):
        pf.Model(pf.tasks.bandit(3), **arguments).log_likelihood(trials)


@pytest.mark.parametrize("agent", ["q_learning", "hbayesdm/bandit2arm_delta"])
def test_a_model_with_times_can_be_sent_to_another_process(agent):
    model, trials = (
        pf.Model(pf.tasks.bandit(), agent, response="race"),
        pd.DataFrame({"choice": [1, 2], "reward": 1, "rt": 0.7}),
    )
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).log_likelihood(trials), model.log_likelihood(trials)
    )
