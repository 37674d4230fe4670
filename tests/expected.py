"""Marks for tests whose fits are meant to draw certain warnings. Any other warning still fails them."""

import pytest

APPROXIMATE = "This is an approximate fit|The fit '.*' is approximate"
SHORT_CHAINS = "(In the fit '.*'. )?(The chains disagree|The draws are too few)"
PARETO_K = "Pareto k is too high"
SOME_REPLICATES = r"In \d+ of \d+ replicates a fit did not converge"
MISFIT = "The model does not reproduce"
AT_CHANCE = r"\d+ of \d+ participants chose at chance"
OWN_PRIOR = "The posterior is still the prior|The prior is holding back"
ALTERNATIVE = "The effect of .* may belong to"
# What a correct model draws by chance in a small study, and a wrong one on real data. None means a fault in the code.
OF_SMALL_STUDIES = (SHORT_CHAINS, PARETO_K, MISFIT, AT_CHANCE, OWN_PRIOR, ALTERNATIVE, r"[\d,]+ of [\d,]+ transitions")


def warned(*openings):
    """Each is a regular expression, without a colon, for the start of a message."""
    return pytest.mark.filterwarnings(f"ignore:({'|'.join(openings)}):pdo_fit.FitWarning")
