"""Prior and posterior predictive checks of choice rates.

Each draw makes every recorded decision again, at the node and after the history in which the participant made it. So
forced moves, missed responses and unequal sessions are the same in the data and in the replicates.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from pdo_fit.errors import Finding, listed
from pdo_fit.inference.information import summing
from pdo_fit.inference.layout import Draw
from pdo_fit.inference.likelihood import availability
from pdo_fit.inference.setup import Setup
from pdo_fit.inference.views import DESCRIPTIONS, views

POSTERIOR_DRAWS, PRIOR_DRAWS = 400, 200
MISFIT = 0.01  # a predictive p-value below this fails
_MOST_KEPT = 20_000_000  # replicated counts held at once; a study with more rows uses fewer draws, down to 100
_REMEDIES = {
    "condition": "Check the task's options and payoffs, and try freeing lapse or curiosity, or another agent.",
    "time": (
        "Behaviour changes as the experiment goes on: add the trial, block or session to a formula, or leave out "
        "early trials."
    ),
    "previous": (
        "Choices depend on the previous trial: try freeing stickiness. If they follow its outcome, participants are "
        "learning in a way that this model leaves out."
    ),
}


class _Tally:
    """Decisions that no view tells apart form a class. Rows are each view's (participant or all, node, level)."""

    def __init__(self, setup: Setup) -> None:
        made, layout, splits = setup.likelihood.decisions, setup.layout, views(setup)
        keys = pd.DataFrame(dict(enumerate([made.cell, made.node, *(view.level.codes for view in splits)])))
        of = keys.groupby(list(keys.columns)).ngroup().to_numpy()
        _, first, self.sizes = np.unique(of, return_index=True, return_counts=True)
        self.cell, self.node = made.cell[first], made.node[first]
        who = layout.profiles["who"].to_numpy()[setup.likelihood.cells.profile[self.cell]]

        rows, sums = [], []
        for owners in (np.zeros_like(who), who + 1):
            for view in splits:
                frame = pd.DataFrame({"owner": owners, "node": view.node[first], "level": view.level[first]})
                groups = frame.groupby(["owner", "node", "level"], observed=True)
                row = groups.ngroup().fillna(-1).to_numpy(int)
                rows.append(
                    groups.size().reset_index().iloc[:, :3].astype({"node": str, "level": str}).assign(view=view.name)
                )
                sums.append(summing(row + 1, groups.ngroups + 1)[1:])
        self.rows, self.total = pd.concat(rows, ignore_index=True), sparse.vstack(sums, format="csr")
        self.rows["participant"] = np.array(["", *layout.participants], object)[self.rows["owner"].to_numpy(int)]
        counts = np.zeros((len(first), setup.likelihood.counts.shape[1]))
        np.add.at(counts, (of, made.action), 1)
        self.observed = self.total @ counts
        self.offered = (
            self.total @ availability(setup.likelihood.kernel, setup.likelihood.cells)[self.node, :, self.cell] > 0
        )


def checks(setup: Setup, posterior: Draw, prior: Draw, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of rates and bands, and the predictive p-value of each view. `participant` is empty for the group."""
    tally = _Tally(setup)
    tests = tally.rows[["view", "participant"]]
    test, named = pd.MultiIndex.from_frame(tests).factorize()
    by_test, n = summing(test, len(named)), tally.observed.sum(axis=1, keepdims=True)
    row, action = np.nonzero(tally.offered)
    labels = tally.rows.iloc[row][["view", "participant", "node", "level"]].reset_index(drop=True)
    labels = labels.assign(action=np.array(setup.spec.player.task.actions, object)[action], n=n[row, 0].astype(int))
    labels["observed"] = (tally.observed / n)[row, action]

    tables, extreme = [], []
    for source, draws in (("prior", prior.thinned(PRIOR_DRAWS)), ("posterior", posterior.thinned(POSTERIOR_DRAWS))):
        kept = np.zeros((min(len(draws.shared), max(_MOST_KEPT // len(row), 100)), len(row)), np.float32)
        for i, logs in enumerate(setup.log_policies(draws)):
            chances = np.nan_to_num(np.exp(logs[tally.node, :, tally.cell]), nan=1.0)
            chances /= chances.sum(axis=1, keepdims=True)
            replicate = tally.total @ rng.multinomial(tally.sizes, chances)
            kept[i % len(kept)] = (replicate / n)[row, action]
            if source == "posterior":
                # The Freeman-Tukey discrepancy, which rare actions do not dominate.
                expected = np.sqrt(tally.total @ (tally.sizes[:, None] * chances))
                gaps = [((np.sqrt(counts) - expected) ** 2).sum(axis=1) for counts in (replicate, tally.observed)]
                extreme.append(by_test @ (gaps[0] - gaps[1]) >= -1e-12)
        lower, upper = np.quantile(kept, [0.025, 0.975], axis=0, method="inverted_cdf").astype(float).round(6)
        tables.append(labels.assign(source=source, mean=kept.mean(axis=0, dtype=float), lower=lower, upper=upper))
    rates = pd.concat(tables, ignore_index=True).round({"observed": 6})
    misfit = named.to_frame(index=False, name=["view", "participant"]).assign(p=np.mean(extreme, axis=0))
    return rates[["source", *rates.columns.drop("source")]], misfit


def misfit_findings(misfit: pd.DataFrame) -> list[Finding]:
    failed = misfit[misfit["p"] < MISFIT]
    findings = []
    for view, p in failed.loc[failed["participant"] == "", ["view", "p"]].itertuples(index=False):
        message = (
            f"The model does not reproduce the group's choice rates {DESCRIPTIONS[view]} (predictive p "
            f"{f'= {p:.3f}' if p else f'< {MISFIT}'}), so its parameters may not mean what their names say. "
            + _REMEDIES[view.removesuffix("_end")]
        )
        findings.append(Finding("warning", f"misfit_{view}", message))
    if people := [name for name in failed["participant"].unique() if name]:
        message = (
            f"A predictive check fails (p < {MISFIT}) for {len(people)} of {misfit['participant'].nunique() - 1} "
            f"participants: {listed(people)}. With {misfit['view'].nunique()} checks each, up to "
            f"{misfit['view'].nunique() * MISFIT:.0%} would by chance."
        )
        findings.append(Finding("note", "misfit_participants", message))
    return findings
