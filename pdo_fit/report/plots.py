"""The report's plots. Each returns a matplotlib `Figure` that pyplot knows nothing of: keep it with `savefig`."""

from pdo_fit.report.check_plots import checks, predicted
from pdo_fit.report.draw_plots import pairs, prior_posterior, trace
from pdo_fit.report.estimate_plots import contrasts, decomposition, derived, participants
from pdo_fit.report.recovery_plot import recovery

__all__ = [
    "checks",
    "contrasts",
    "decomposition",
    "derived",
    "pairs",
    "participants",
    "predicted",
    "prior_posterior",
    "recovery",
    "trace",
]
