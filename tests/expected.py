"""Marks for tests whose fits are meant to draw certain warnings. Any other warning still fails them."""

import pytest

APPROXIMATE = "This is an approximate fit|The fit '.*' is approximate"
SHORT_CHAINS = "(In the fit '.*'. )?(The chains disagree|The draws are too few)"
PARETO_K = "Pareto k is too high"
SOME_REPLICATES = r"In \d+ of \d+ replicates a fit did not converge"
MISFIT = "The model does not reproduce"


def warned(*openings):
    """Each is a regular expression, without a colon, for the start of a message."""
    return pytest.mark.filterwarnings(f"ignore:({'|'.join(openings)}):pdo_fit.FitWarning")
