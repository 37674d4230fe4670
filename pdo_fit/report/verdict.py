"""Whether to trust a fit, in plain words."""

from typing import Literal, NamedTuple

import pandas as pd
from scipy import stats

from pdo_fit.errors import Finding, listed
from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.posterior.predictive_checks import MISFIT, checks_for_each
from pdo_fit.report.inputs import approximation, divergent

Status = Literal["good", "care", "bad"]
_GRAVITY: tuple[Status, ...] = ("good", "care", "bad")
_STATUS: dict[str, Status] = {"note": "good", "warning": "care", "untrusted": "bad"}
_SAMPLING = {"r_hat", "ess", "divergences", "missed_peak", "approximate", "not_converged"}
_IDENTIFICATION = {
    "not_identified",
    "fixed",
    "still_the_prior",
    "against_the_prior",
    "no_individual_differences",
    "components_alike",
    "label_swap",
    "lower_bound_only",
}
_REASONS = {
    "at_chance": "some participants chose at chance",
    "no_random_intercept": "a formula ignores the differences between participants",
}


class Answer(NamedTuple):
    """One thing that was checked. `reason` goes into the verdict's summary unless the status is good."""

    question: str
    status: Status
    answer: str
    reason: str
    details: list[str]


class Verdict(NamedTuple):
    status: Status
    headline: str
    summary: str
    answers: list[Answer]


def verdict(fit: FitTables) -> Verdict:
    findings = fit.findings
    sampling = [each for each in findings if each.topic in _SAMPLING]
    identification = [each for each in findings if each.topic in _IDENTIFICATION]
    misfit = [each for each in findings if each.topic.startswith("misfit")]
    rivals = [each for each in findings if each.topic.startswith("alternative")]
    others = [each for each in findings if each not in (*sampling, *identification, *misfit, *rivals)]
    prediction = _prediction(fit.misfit(), misfit)
    answers = [_sampling(fit, sampling), _identification(identification), prediction]
    if len(contrasts := fit.contrasts()) or rivals:
        answers.append(_effects(contrasts, rivals))
    if others:
        reasons = (
            _REASONS.get(each.topic, "there is a further warning below") for each in others if each.level != "note"
        )
        reason = "; ".join(dict.fromkeys(reasons))
        answers.append(Answer("Is there anything else?", _worst(others), "", reason, _messages(others)))

    status = max((each.status for each in answers), key=_GRAVITY.index)
    if not fit.trustworthy:
        headline = "Do not trust this fit."
    elif prediction.status == "bad":
        headline = "The model does not describe these data."
    elif approximation(fit):
        headline = "This is a quick look, not a result."
    else:
        headline = "This fit passed its checks." if status == "good" else "Use this fit with care."
    gravest = sorted(answers, key=lambda each: -_GRAVITY.index(each.status))
    summary = "; ".join(each.reason for each in gravest if each.status != "good") or (
        "the sampler converged, the free parameters are identified, and the model reproduces the group's choice rates. "
        "Another model might do so too"
    )
    return Verdict(status, headline, f"{summary[0].upper()}{summary[1:]}.", answers)


def diagnostics(fit: FitTables) -> str:
    """The worst of the sampler's diagnostics, over the population's and the participants' values."""
    rows, diverged = pd.concat([fit.population(), fit.participants()]), divergent(fit)
    r_hat, ess = rows["r_hat"].max(skipna=False), rows["ess_bulk"].min(skipna=False)
    return (
        f"The largest R-hat was {'undefined' if pd.isna(r_hat) else f'{r_hat:.3f}'}, the smallest bulk effective "
        f"sample size was {'undefined' if pd.isna(ess) else f'{ess:,.0f}'}, and {diverged.sum():,} of "
        f"{diverged.size:,} transitions diverged."
    )


def _sampling(fit: FitTables, findings: list[Finding]) -> Answer:
    question, status = "Did the sampler converge?", _worst(findings)
    if approximation(fit):
        reason = "the optimiser did not converge" if status == "bad" else "the posterior is only approximate"
        return Answer(question, status, "No sampler was run.", reason, _messages(findings))
    answer = {"good": "Yes.", "care": "Not quite.", "bad": "No."}[status]
    reason = "the sampler did not converge" if status == "bad" else "the sampler's diagnostics are marginal"
    if any(each.topic == "missed_peak" for each in findings):
        opening = "did not converge, and missed" if status == "bad" else "missed"
        reason = f"the sampler {opening} a better explanation of some participants"
    return Answer(question, status, f"{answer} {diagnostics(fit)}", reason, _messages(findings))


def _identification(findings: list[Finding]) -> Answer:
    question, details = "Do the data pin the parameters down?", _messages(findings)
    if _worst(findings) == "bad":
        return Answer(question, "bad", "No.", "a free parameter is not identified", details)
    reasons = []
    # A parameter that is fixed because it has no effect at all takes nothing from the others' meaning.
    if any(each.topic == "fixed" and "trade off" in each.message for each in findings):
        reasons.append("the design confounds some parameters, so the estimates hold only if the fixed values are right")
    if _worst(findings) == "care":
        reasons.append("some estimates rest heavily on their priors")
    if reasons:
        return Answer(question, "care", "Only in part.", "; ".join(reasons), details)
    answer = "Yes, every free parameter is identified."
    if any(each.topic == "lower_bound_only" for each in findings):
        answer += " Some participants' values are only bounded from below."
    return Answer(question, "good", answer, "", details)


def _prediction(misfit: pd.DataFrame, findings: list[Finding]) -> Answer:
    question, details = "Does the model reproduce the choices?", _messages(findings)
    group, people = misfit[misfit["participant"] == ""], misfit[misfit["participant"] != ""]
    if failed := int((group["p"] < MISFIT).sum()):
        answer = f"No. It fails {failed} of the group's {len(group)} predictive checks."
        reason = "the model fails a predictive check, so its parameters may not mean what their names say"
        return Answer(question, "bad", answer, reason, details)
    passed = f"It passes all {len(group)} of the group's predictive checks"
    fails = people.groupby("participant")["p"].min() < MISFIT
    if stats.binom.sf(fails.sum() - 1, len(fails), checks_for_each(misfit) * MISFIT) < MISFIT:
        reason = "more participants fail their own predictive checks than chance allows"
        return Answer(question, "care", f"Not everyone's. {passed}, but {reason}.", reason, details)
    return Answer(question, "good", f"Yes. {passed}.", "", details)


def _effects(contrasts: pd.DataFrame, rivals: list[Finding]) -> Answer:
    question = "Could an effect belong to another parameter?"
    mimicked = contrasts[contrasts["mimics"] != ""].groupby("parameter", sort=False)
    details = [
        f"On this design, an effect of {listed(rows['predictor'].unique())} on {name} could be mimicked by a "
        f"difference in {listed(rows['mimics'].str.split(', ').explode().unique())}, which the model holds fixed."
        for name, rows in mimicked
    ]
    if not details:
        return Answer(
            question, "good", "No fixed parameter was found that could explain an effect.", "", _messages(rivals)
        )
    reason = f"an effect on {listed(name for name, _ in mimicked)} may really be one on a fixed parameter"
    return Answer(question, "care", "Yes.", reason, [*_messages(rivals), *details])


def _worst(findings: list[Finding]) -> Status:
    return max((_STATUS[each.level] for each in findings), key=_GRAVITY.index, default="good")


def _messages(findings: list[Finding]) -> list[str]:
    return [each.message for each in findings]
