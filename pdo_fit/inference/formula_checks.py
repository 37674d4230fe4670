"""Warn of formulas and covariates that can give a confident wrong effect."""

from pdo_fit.errors import Finding, listed
from pdo_fit.inference.layout import PARTICIPANT
from pdo_fit.inference.setup import Setup


def formula_findings(setup: Setup) -> list[Finding]:
    layout = setup.layout
    if len(layout.participants) == 1:
        return [
            Finding(
                "note", "one_participant", "With one participant there is no population, so no spread is estimated."
            )
        ]
    findings = []
    for name, formula in setup.spec.formulas.items():
        slopes = [set(term) for group in formula.varying if group.grouping == (PARTICIPANT,) for term in group.terms]
        within = dict.fromkeys(tuple(each for each in term if layout.codings[each].within) for term in formula.terms)
        if bare := [":".join(map(str, term)) for term in within if term and set(term) not in slopes]:
            message = (
                f"{name} depends on {listed(bare)}, which changes within participants, but has no random slope for "
                "it. If the effect differs between participants, its interval is too narrow. Use (1 + "
                f"{' + '.join(bare)}|participant) in the formula."
            )
            findings.append(Finding("warning", "no_random_slope", message))
    return findings
