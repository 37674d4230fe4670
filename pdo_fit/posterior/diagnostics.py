"""After sampling: say in plain words what is wrong with a fit, and what to do about it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pdo_fit.errors import Finding, listed
from pdo_fit.model.identifiability import label
from pdo_fit.model.priors import gaussian
from pdo_fit.model.regression import Draw, Regression

# Past the first number of each pair the fit gets a warning; past the second it is not to be trusted.
R_HAT = 1.01, 1.05
ESS = 400, 100
DIVERGENT_SHARE = 0.0, 0.01
STILL_THE_PRIOR = 0.8  # the posterior's width, as a share of the prior's
_TAIL = 1.5  # in widths of the prior
_FLAT = 0.1  # the share of the variance between participants that their own choices account for


def convergence(population: pd.DataFrame, participants: pd.DataFrame, diverging: np.ndarray) -> list[Finding]:
    names = [
        *(f"{row.parameter} ({row.kind}, {row.term})" for row in population.itertuples()),
        *(f"{row.parameter} of {row.participant}" for row in participants.itertuples()),
    ]
    rows = pd.concat([population, participants])
    # A chain that never moves has no R-hat, and is the worst case.
    r_hat, ess = np.nan_to_num(rows["r_hat"], nan=np.inf, posinf=np.inf), np.nan_to_num(rows["ess_bulk"])
    findings = []
    if r_hat.max() > R_HAT[0]:
        message = (
            f"The chains disagree: R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]}, and should be at most "
            f"{R_HAT[0]}. Take more warm-up and draws (--warmup, --draws). If it stays high, fix a parameter or "
            "narrow its prior."
        )
        findings.append(Finding("untrusted" if r_hat.max() > R_HAT[1] else "warning", "r_hat", message))
    if ess.min() < ESS[0]:
        message = (
            f"The draws are too few: the effective sample size (ESS) is {ess.min():.0f} for {names[ess.argmin()]}, and "
            f"should be at least {ESS[0]} for stable intervals. Take more draws (--draws)."
        )
        findings.append(Finding("untrusted" if ess.min() < ESS[1] else "warning", "ess", message))
    if diverging.mean() > DIVERGENT_SHARE[0]:
        message = (
            f"{diverging.sum():,} of {diverging.size:,} transitions were divergences, so the sampler may have missed "
            "part of the posterior. Raise --target-accept towards 0.999, or narrow the priors."
        )
        findings.append(
            Finding("untrusted" if diverging.mean() > DIVERGENT_SHARE[1] else "warning", "divergences", message)
        )
    return findings


def against_the_prior(regression: Regression, draw: Draw) -> list[Finding]:
    """Find coefficients in a tail of their priors that would move by over a posterior sd if those were flat."""
    coefficients = regression.coefficients
    centres, widths = gaussian(coefficients)
    values = (draw.group_level[..., : len(coefficients)] - centres) / widths
    distance, width = np.abs(values.mean(axis=(0, 1))), values.std(axis=(0, 1))
    held = (distance > _TAIL) & (distance * width > 1 - width**2)
    if not held.any():
        return []
    names = listed(f"{label(each)} ({each.prior})" for each, flag in zip(coefficients, held, strict=True) if flag)
    message = (
        f"The prior is holding back {names}: the data alone point further out, so the interval may miss the truth. "
        "Fit again with a wider `mean` or `effects` prior, and see whether the conclusion stands."
    )
    return [Finding("warning", "against_the_prior", message)]


def still_the_prior(regression: Regression, draw: Draw) -> list[Finding]:
    """Find what the data have not narrowed down. Draws are `[chain, draw, ...]`."""

    def unmoved(values: np.ndarray, owners: Sequence) -> np.ndarray:
        centres, widths = gaussian(owners)
        low, middle, high = np.quantile(np.concatenate(values), [0.25, 0.5, 0.75], axis=0)
        return ((high - low) / 1.349 > STILL_THE_PRIOR * widths) & (np.abs(middle - centres) < widths)

    coefficients = regression.coefficients
    idle = unmoved(draw.group_level[..., : len(coefficients)], coefficients)
    names = [label(each) for each, flag in zip(coefficients, idle, strict=True) if flag]
    for d, each in enumerate(regression.individual):
        if each.prior and (count := unmoved(draw.individual[..., d, :], [each]).sum()):
            names.append(f"{each.parameter} of {count} {'participants' if count > 1 else 'participant'}")
    idle = unmoved(draw.sds, regression.sds)
    names += [f"the spread of {e.parameter} ({e.label})" for e, flag in zip(regression.sds, idle, strict=True) if flag]

    findings = []
    if names:
        message = (
            f"The posterior is still the prior for {listed(names, 12)}: the data have hardly narrowed it. Do not "
            "report it as a result. Collect more trials or participants, vary the conditions more, or fix it."
        )
        findings.append(Finding("warning", "still_the_prior", message))
    random = draw.individual[..., : len(regression.individual_sd_index), :]
    random = random - random.mean(axis=-1, keepdims=True)
    explained = (random.mean(axis=(0, 1)) ** 2).sum(axis=-1) / (random**2).mean(axis=(0, 1)).sum(axis=-1)
    if flat := [label(each) for each, share in zip(regression.individual, explained, strict=False) if share < _FLAT]:
        message = (
            f"These data do not tell participants apart on {listed(flat, 12)}: each one's estimate is mostly the "
            "group's."
        )
        findings.append(Finding("note", "no_individual_differences", message))
    return findings
