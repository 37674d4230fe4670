"""What a finished trial says about its hidden states: the forward-backward algorithm, with a last axis over trials."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.planning.numerics import contract, normalised
from pdo_fit.pomdp.parameters import Array


class Moves(NamedTuple):
    """One-hot, and all 0 where a move was not made or its observation not recorded."""

    first_observation: Float[Array, "observation batch"]
    actions: Float[Array, "step action batch"]
    observations: Float[Array, "step observation batch"]


class Smoothed(NamedTuple):
    """Beliefs are `[state, batch]`. The first entry of `predicted` and `filtered` is for the first observation."""

    predicted: list[Array]  # before each observation
    filtered: list[Array]  # after it
    evidence: list[Array]  # its probability, [batch]
    pairs: list[Array]  # for each move, `P(s, s' | the whole trial)`

    def counts(self, name: str, moves: Moves) -> Array:
        """How often the trial is expected to have used each entry of `initial`, `transition` or `observation`."""
        if name == "initial":
            return self.pairs[0].sum(axis=1)
        steps = zip(self.pairs, moves.actions, moves.observations, strict=True)
        if name == "transition":
            return sum(action[:, None, None] * pair * seen.sum(axis=0) for pair, action, seen in steps)
        return sum(action[:, None, None] * pair.sum(axis=0)[:, None] * seen for pair, action, seen in steps)


def smooth(dynamics: Mapping[str, Array], moves: Moves) -> Smoothed:
    """An observation that the model rules out has an `evidence` of 0, and leaves the belief as it was."""
    predicted, filtered, evidence, weights = [], [], [], []

    def observe(belief: Array, chance: Array) -> None:
        total = (belief * chance).sum(axis=0)
        predicted.append(belief)
        evidence.append(total)
        filtered.append(jnp.where(total > 0, normalised(belief * chance, axis=0), belief))

    initial = dynamics["initial"]
    if "first_observation" in dynamics:
        observe(initial, _chance(dynamics["first_observation"], moves.first_observation))
    else:
        predicted, filtered, evidence = [initial], [initial], [np.ones(1)]
    for action, seen in zip(moves.actions, moves.observations, strict=True):
        stayed = (1 - action.sum(axis=0)) * np.eye(len(initial))[..., None]
        transition = contract("a,ast->st", action, dynamics["transition"]) + stayed
        chance = contract("ao,ato->t", action[:, None] * seen, dynamics["observation"]) + (1 - seen.sum(axis=0))
        weights.append(transition * chance)
        observe(contract("s,st->t", filtered[-1], transition), chance)

    pairs: list[Array] = []
    later = np.ones((len(initial), 1))
    for belief, weight in zip(filtered[-2::-1], weights[::-1], strict=True):
        pairs.insert(0, normalised(belief[:, None] * weight * later, axis=(0, 1)))
        later = normalised((weight * later).sum(axis=1), axis=0)
    return Smoothed(predicted, filtered, evidence, pairs)


def _chance(observation: Array, seen: Array) -> Array:
    """`P(what was seen | state)`, which is 1 if nothing was."""
    return contract("so,o->s", observation, seen) + (1 - seen.sum(axis=0))
