"""A policy as JSON, and on the terminal."""

import itertools
from typing import Any

import pandas as pd

from pdo_fit.agents.policy import Policy, history_text
from pdo_fit.cli import outputs
from pdo_fit.errors import InputError

MAX_HISTORIES = 10_000


def describe(policy: Policy, depth: int | None) -> dict[str, Any]:
    histories = list(itertools.islice(policy._histories(depth), MAX_HISTORIES + 1))
    if len(histories) > MAX_HISTORIES:
        most = sum(action is not None for action, _ in histories[-1][0])
        raise InputError(
            f"The policy has more than {MAX_HISTORIES:,} histories. Show its first moves with --depth {most} or less."
        )
    chances = {history_text(history): policy._at(node) for history, node in histories}
    return {"policy": chances, "expected_utility": policy.expected_utility, "kl": policy.kl, "value": policy.value}


def show(described: dict[str, Any]) -> None:
    table = pd.DataFrame(described["policy"]).T.rename(index={"": "(start)"}).reset_index(names="history")
    outputs.show(
        table, "Expected utility {expected_utility:.4g}, KL {kl:.4g} nats, value {value:.4g}".format(**described)
    )
