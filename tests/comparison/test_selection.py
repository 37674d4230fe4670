"""Random-effects selection against closed forms and direct integration."""

import numpy as np
import pytest
from scipy import integrate, stats

from pdo_fit.comparison import random_effects_bms as selection


def select(log_evidence):
    return selection.select(np.asarray(log_evidence, float), np.random.default_rng(0))


@pytest.mark.parametrize(("first", "second"), [(1, 0), (7, 3), (12, 12), (260, 240)])
def test_two_models_with_decisive_evidence_give_a_beta_distribution(first, second):
    found = select([[0, -800]] * first + [[-800, 0]] * second)
    n, posterior = first + second, stats.beta(1 + first, 1 + second)
    risk = 1 / (1 + 1 / ((n + 1) * stats.binom.pmf(first, n, 0.5)))
    assert found.exceedance == pytest.approx([posterior.sf(0.5), posterior.cdf(0.5)], abs=1e-9)
    assert found.frequency[0] == pytest.approx(posterior.mean())
    assert found.omnibus_risk == pytest.approx(risk)
    assert found.protected_exceedance[0] == pytest.approx((1 - risk) * posterior.sf(0.5) + risk / 2)
    assert found.probability[:, 0] == pytest.approx([1] * first + [0] * second)


def test_two_models_with_weak_evidence_match_integration():
    ratios = np.exp(np.random.default_rng(1).normal(0.7, 1.5, 15))

    def mass(low=0.0, of=lambda share: 1):
        return integrate.quad(lambda share: of(share) * np.prod(share * ratios + 1 - share), low, 1)[0]

    found = select(np.column_stack([np.log(ratios), np.zeros(15)]) - 1000)
    risk = 1 / (1 + mass() / np.prod((ratios + 1) / 2))
    own = np.array([mass(of=lambda share, r=r: share * r / (share * r + 1 - share)) for r in ratios]) / mass()
    assert found.exceedance[0] == pytest.approx(mass(0.5) / mass(), abs=1e-8)
    assert found.omnibus_risk == pytest.approx(risk)
    assert found.probability[:, 0] == pytest.approx((1 - risk) * own + risk * ratios / (1 + ratios), abs=0.005)


@pytest.mark.parametrize("most_tallies", [30_000, 3_000])
def test_five_models_match_sampling_from_the_prior(monkeypatch, most_tallies):
    monkeypatch.setattr(selection, "_MOST_TALLIES", most_tallies)
    rng = np.random.default_rng(2)
    log_evidence = rng.normal([0.6, 0.3, 0, 0, -1], 1, (20, 5))
    shares = rng.dirichlet(np.ones(5), 400_000)
    weights = (shares @ np.exp(log_evidence).T).prod(axis=1)
    found = select(log_evidence)
    assert found.exceedance == pytest.approx(np.bincount(shares.argmax(axis=1), weights) / weights.sum(), abs=0.01)
    null = np.exp(log_evidence).mean(axis=1).prod()
    assert found.omnibus_risk == pytest.approx(null / (null + weights.mean()), abs=0.01)


def test_a_slight_edge_among_look_alikes_is_not_a_win():
    found = select([[0.1, 0, 0, 0, -30]] * 25)
    assert found.protected_exceedance.max() < 0.5
    assert found.probability.max() < 0.5
    assert select(np.zeros((25, 3))).protected_exceedance == pytest.approx(1 / 3)
