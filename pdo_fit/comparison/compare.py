"""Compare fits of the same data on what they predict out of sample."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdo_fit.comparison import comparability
from pdo_fit.comparison.leave_future_out import later_trials, score_later_trials
from pdo_fit.comparison.leave_participant_out import score_participants
from pdo_fit.comparison.loo import score_trials
from pdo_fit.comparison.psis import Scores
from pdo_fit.comparison.random_effects_bms import select
from pdo_fit.comparison.standings import MOST_UNRELIABLE, in_words, standings
from pdo_fit.errors import Finding, listed
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.posterior import fingerprints_1
from pdo_fit.posterior.result import Result
from pdo_fit.posterior.summaries import marked

COMMONEST = 0.95  # the protected exceedance probability from which a model is called the commonest
_SELECTION = ["model", "frequency", "exceedance", "protected_exceedance", "omnibus_risk", "reliable"]
_PARTICIPANTS = ["participant", "model", "elpd", "pareto_k", "reliable", "probability"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How well each model predicts choices that it was not fitted to. Scores are log-probabilities: higher is better.

    Attributes:
        verdict: The result in plain words.
        table: A row for each `model` and each way of leaving data out (`by` trial, later trial or participant), best
            first: the score `elpd` and its `se`, the difference from the best and its standard error (`elpd_diff`,
            `se_diff`), the effective number of parameters `p_loo`, the count of unreliable scores `bad_k`, and the
            `standing`: "best", "tied", "worse" or "undecided".
        selection: If participants follow different models: each one's `frequency` in the population, the probability
            that it is the commonest (`exceedance`), and the same allowing for the `omnibus_risk` that all are equally
            common (`protected_exceedance`).
        participants: Each left-out participant's `elpd` and `pareto_k` under each model, and the `probability` that
            they follow it.
        trials: Each left-out trial's `elpd` and `pareto_k` under each model.
        findings: What casts doubt on the comparison, the gravest first.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> comparison = pf.compare({"one": fit, "same": fit})
        >>> float(comparison.table["elpd_diff"].abs().min())
        0.0
    """

    verdict: str
    table: pd.DataFrame
    selection: pd.DataFrame
    participants: pd.DataFrame
    trials: pd.DataFrame
    findings: list[Finding]

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    @property
    def trustworthy(self) -> bool:
        """False if a fit is approximate or not to be trusted, or if no model could be ranked."""
        return all(finding.level != "untrusted" for finding in self.findings)


def compare(models: Mapping[str, ConditionedModel], results: Mapping[str, Result], seed: int) -> Comparison:
    comparability.require_same_data(models)
    findings = [finding for name, result in results.items() for finding in _doubts(name, result)]
    findings += [
        each._replace(message=f"In the fit '{name}': {each.message}")
        for name, conditioned in models.items()
        for each in fingerprints_1.doubts(conditioned)
    ]
    trusted = all(finding.level != "untrusted" for finding in findings)
    first = next(iter(models.values()))
    within, rows, score = within_participants(models.values())
    scores = {within: {name: score(models[name], results[name]) for name in models}}
    if len(first.regression.participants) > 1:
        # A stream of its own makes each model's score independent of its rivals and their order.
        scores["participant"] = {
            name: score_participants(models[name], results[name].draws, np.random.default_rng(seed)) for name in models
        }
    tables = {by: standings(each, trusted) for by, each in scores.items()}
    table = pd.concat(tables, names=["by"]).reset_index(0).reset_index(drop=True)
    table.insert(2, "agent", table["model"].map({name: each.spec.bound.agent.name for name, each in models.items()}))
    sentences = [in_words(by, each) for by, each in tables.items()]

    units = first.data.table.filter(["participant", "session", "trial"])
    trials = _by_unit(units.iloc[rows], scores[within])
    findings += _bad_k(within, trials)
    selection, participants = pd.DataFrame(columns=_SELECTION), pd.DataFrame(columns=_PARTICIPANTS)
    if "participant" in scores:
        selection, participants = _random_effects(first.regression.participants, scores["participant"], trusted, seed)
        findings += _bad_k("participant", participants)
        sentences.append(_commonest(selection))
    findings += comparability.unequal_terms(models) + _limits(models)
    if any(finding.topic.startswith("unequal") and finding.level == "warning" for finding in findings):
        sentences.append("The fits differ in more than their agent, so this is no verdict on the agents alone.")
    if not trusted:
        sentences = ["There is no verdict, because a fit is approximate or not to be trusted."]
    elif (table["standing"] == "undecided").all():
        message = "Too many scores are unreliable to rank any model. Take more draws, or collect more trials."
        findings.append(Finding("untrusted", "undecided", message))

    findings.sort(key=lambda finding: ["untrusted", "warning", "note"].index(finding.level))
    quick = listed(dict.fromkeys(result.approximate for result in results.values() if result.approximate))
    table, selection, participants, trials = (marked(each, quick) for each in (table, selection, participants, trials))
    return Comparison(" ".join(sentences), table, selection, participants, trials, findings)


def within_participants(
    models: Collection[ConditionedModel],
) -> tuple[str, np.ndarray, Callable[[ConditionedModel, Result], Scores]]:
    """How trials are left out of these models: the name of the unit, the data's rows that are scored, and how."""
    first = next(iter(models))
    if any(conditioned.likelihood.is_sequential for conditioned in models):
        return "later trial", later_trials(first), score_later_trials
    return (
        "trial",
        np.unique(first.likelihood.decisions.trial),
        lambda conditioned, fit: score_trials(conditioned, fit.draws),
    )


def _by_unit(units: pd.DataFrame, scores: Mapping[str, Scores]) -> pd.DataFrame:
    parts = [
        units.assign(model=name, elpd=each.elpd, pareto_k=each.pareto_k, reliable=each.reliable)
        for name, each in scores.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _random_effects(
    people: tuple[str, ...], scores: Mapping[str, Scores], trusted: bool, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    evidence = np.column_stack([each.elpd for each in scores.values()])
    sound = np.all([each.reliable for each in scores.values()], axis=0)
    found = select(evidence, np.random.default_rng(seed))
    reliable = trusted and bool(1 - sound.mean() <= MOST_UNRELIABLE)
    if reliable and not sound.all():
        without = select(evidence[sound], np.random.default_rng(seed))
        reliable = np.array_equal(found.protected_exceedance >= COMMONEST, without.protected_exceedance >= COMMONEST)
    selection = pd.DataFrame({"model": list(scores), **{name: getattr(found, name) for name in _SELECTION[1:-1]}})
    participants = _by_unit(pd.DataFrame({"participant": people}), scores)
    return selection.assign(reliable=reliable), participants.assign(probability=found.probability.T.ravel())


def _commonest(selection: pd.DataFrame) -> str:
    top = selection.loc[selection["protected_exceedance"].idxmax()]
    chance = "over 0.99" if top["protected_exceedance"] > 0.99 else f"{top['protected_exceedance']:.2f}"
    if not top["reliable"]:
        return "The scores are too unreliable to say which model most participants follow."
    if top["protected_exceedance"] < COMMONEST:
        return f"No model is clearly the commonest (the highest protected exceedance probability is {chance})."
    return f"The commonest model is {top['model']} (protected exceedance probability {chance})."


def _doubts(name: str, result: Result) -> list[Finding]:
    """What a fit says about itself that bears on its scores."""
    if result.approximate:
        message = (
            f"The fit '{name}' is approximate ({result.approximate}), so its scores may be far out, and no model is "
            "ranked. Fit it again with --method nuts."
        )
        return [Finding("untrusted", "approximate", message)]
    return [
        each._replace(message=f"In the fit '{name}': {each.message}")
        for each in result.findings
        if each.level == "untrusted" or each.topic in ("r_hat", "ess", "divergences", "missed_peak")
    ]


def _bad_k(by: str, units: pd.DataFrame) -> list[Finding]:
    bad, n = units[~units["reliable"]], len(units) // units["model"].nunique()
    if bad.empty:
        return []
    counts = listed((f"{count:,} under {name}" for name, count in bad["model"].value_counts(sort=False).items()), 20)
    people = bad["participant"].unique()
    remedy = "more trials" if by != "participant" else "more participants, or a spread for a pooled parameter"
    message = (
        f"Pareto k is too high, up to {bad['pareto_k'].max():.2f}, for some of the {n:,} left-out {by}s: {counts} "
        f"(participant{'s' * (len(people) > 1)} {listed(people, 5)}). Each sways its fit too much to be taken out by "
        "reweighting, so its score is unreliable, and usually too high. Models are ranked only where the result "
        f"holds without them too. More draws may help, and so may {remedy}."
    )
    return [Finding("warning", f"pareto_k_{by.split()[-1]}", message)]


def _limits(models: Mapping[str, ConditionedModel]) -> list[Finding]:
    if len(next(iter(models.values())).regression.participants) == 1:
        return [Finding("note", "one_participant", "With one participant, only trials can be left out.")]
    if alone := [name for name, conditioned in models.items() if conditioned.regression.separate]:
        message = (
            f"In {listed(alone)} a parameter is fitted to each participant alone, so a left-out participant is "
            "predicted from its prior, and the score depends on that prior's width. Use (1|participant) to learn it "
            "from the others."
        )
        return [Finding("warning", "separate", message)]
    return []
