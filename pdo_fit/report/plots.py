"""The report's plots. Each returns a matplotlib `Figure` that pyplot knows nothing of: keep it with `savefig`."""

from pdo_fit.report.check_plots import checks, predicted
from pdo_fit.report.contest import comparison, confusion
from pdo_fit.report.curves import learning_curves
from pdo_fit.report.draw_plots import pairs, prior_posterior, trace
from pdo_fit.report.estimate_plots import contrasts, decomposition, derived, participants
from pdo_fit.report.recovery_plot import recovery
from pdo_fit.report.tree import policy

__all__ = [
    "checks",
    "comparison",
    "confusion",
    "contrasts",
    "decomposition",
    "derived",
    "learning_curves",
    "pairs",
    "participants",
    "policy",
    "predicted",
    "prior_posterior",
    "recovery",
    "trace",
]
