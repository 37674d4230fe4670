"""The report's plots. Each returns a matplotlib `Figure` that pyplot knows nothing of: keep it with `savefig`."""

from pdo_fit.report.check_plots import checks, predicted
from pdo_fit.report.contest import comparison, confusion
from pdo_fit.report.curves import learning_curves
from pdo_fit.report.draw_plots import pairs, prior_posterior, trace
from pdo_fit.report.estimate_plots import contrasts, decomposition, derived, participants
from pdo_fit.report.recovery_plot import recovery
from pdo_fit.report.study_plots import coverage, cross_correlations, power, ranks, recovery_by_size
from pdo_fit.report.tree import policy

__all__ = [
    "checks",
    "comparison",
    "confusion",
    "contrasts",
    "coverage",
    "cross_correlations",
    "decomposition",
    "derived",
    "learning_curves",
    "pairs",
    "participants",
    "policy",
    "power",
    "predicted",
    "prior_posterior",
    "ranks",
    "recovery",
    "recovery_by_size",
    "trace",
]
