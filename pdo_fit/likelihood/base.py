"""`Likelihood`: all that samplers, checks and comparisons may ask of a model of the responses.

Parameter values come as `[parameter, row]`, with a column for each row of the design matrix. They are `link_values` on
the scale of the regression, or `natural` on the parameters' own. A new kind of likelihood is one more subclass.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from pdo_fit.agents.bound import BoundAgent, Play
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.parameters import Array, Link

ParameterValues = Float[Array, "parameter row"]
ALL = slice(None)
_MOST_ENTRIES, _LARGEST_BATCH = 1_000_000, 256  # the probabilities, and the draws, of one compiled call


class Decisions(NamedTuple):
    """Every recorded move that was a choice: not forced, and not the only action on offer. In the order played."""

    trial: Int[np.ndarray, " decision"]
    step: Int[np.ndarray, " decision"]
    node: Int[np.ndarray, " decision"]
    action: Int[np.ndarray, " decision"]


class ParameterDraws(NamedTuple):
    """Many draws of the parameters' values. All of them would not fit in memory, so they are worked out on request."""

    size: int
    link_values: Callable[[slice, np.ndarray | None], Float[np.ndarray, "draw parameter row"]]  # None is every row


class Solved(NamedTuple):
    """An agent's policies in a batch of trials, and what they follow from."""

    bound: BoundAgent
    graph: Graph
    values: dict[str, Array]  # every parameter and condition
    play: Play

    def whole(self, batch: int) -> Float[Array, "node action batch"]:
        """The log-policy over the whole graph."""
        xp, shapes = namespace(*self.play.log_policy), [step.level.child.shape[:2] for step in self.play.mdp.steps]
        pairs = zip(self.play.log_policy, shapes, strict=True)
        return xp.concatenate([xp.broadcast_to(logs, (*shape, batch)) for logs, shape in pairs])


class AtNodes(NamedTuple):
    """Quantities at some places, each a trial, a node and an action. Places that must agree share a column."""

    evaluate: Callable[[ParameterValues], Float[np.ndarray, "quantity column"]]  # at natural values
    place: Int[np.ndarray, " place"]  # each place's column


class Total(ABC):
    """A log-likelihood as a function of link values. It is a pytree whose leaves are the data."""

    @abstractmethod
    def by_row(self, link_values: ParameterValues) -> Float[Array, " row"]:
        """Its terms in the rows of the design matrix. A participant's may lie in any of their rows."""

    def __call__(self, link_values: ParameterValues) -> Array:
        return self.by_row(link_values).sum()


class Likelihood(ABC):
    """log p(responses | parameter values). A trial's term is given the participant's trials before it.

    Attributes:
        parameters: Those whose values the methods take, in order.
        conditions: Those that bear on the choices and differ between trials.
        graph: The belief graph whose nodes `decisions` name.
        decisions: The responses.
        available: Which actions were on offer at each decision.
        alike: A label for each trial. Trials with one label have one policy, whatever the parameters' values.
        cost: How many probabilities one evaluation works out.
        is_sequential: Whether a trial's term rests on all the participant's earlier trials, so that no trial can be
            left out alone.
    """

    parameters: tuple[str, ...]
    conditions: tuple[str, ...]
    graph: Graph
    decisions: Decisions
    available: Bool[np.ndarray, "decision action"]
    alike: Int[np.ndarray, " trial"]
    cost: int
    is_sequential: bool

    @abstractmethod
    def total(self, any_order: bool = False) -> Total:
        """For a sampler to differentiate. Data sets of one shape share its compiled code.

        It may have first derivatives only, unless `any_order` is asked for, which can be slower.
        """

    @abstractmethod
    def by_participant(self, draws: ParameterDraws) -> Float[np.ndarray, "draw participant"]:
        """The log-likelihood of each participant, in the data's order."""

    @abstractmethod
    def by_trial(self, draws: ParameterDraws, trials: np.ndarray) -> Float[np.ndarray, "draw trial"]:
        """The log-likelihood of some trials, given as rows of the data."""

    @abstractmethod
    def by_trial_at(self, natural: ParameterValues) -> Float[Array, " trial"]:
        """That of every trial at given values, which JAX may be tracing, and which may lie on a boundary."""

    @abstractmethod
    def log_probabilities(
        self, link_values: ParameterValues, decisions: np.ndarray | slice = ALL
    ) -> Float[np.ndarray, "decision action"]:
        """Of every action at recorded decisions. In a small study it compiles nothing that `fisher` has not."""

    @abstractmethod
    def log_probabilities_at(self, natural: ParameterValues) -> Float[np.ndarray, "decision action"]:
        """The same at given values."""

    @abstractmethod
    def fisher(
        self, link_values: ParameterValues, among: Sequence[int] | None = None
    ) -> tuple[Float[np.ndarray, "row parameter"], Float[np.ndarray, "row parameter parameter"]]:
        """The score and the Fisher information of the decisions faced, for all parameters or `among` some."""

    @abstractmethod
    def over_policies(
        self, function: Callable[[Solved], Sequence[Array]], natural: ParameterValues
    ) -> Float[np.ndarray, "quantity label"]:
        """Quantities of the policy of each label in `alike`. `function` is compiled, once."""

    @abstractmethod
    def over_policies_in_numpy(
        self, function: Callable[[Solved], Sequence[Array]], draws: Sequence[ParameterValues], labels: np.ndarray
    ) -> Float[np.ndarray, "draw quantity label"]:
        """The same for a function that JAX cannot trace, at several draws of natural values and for some labels."""

    @abstractmethod
    def moves(self) -> Decisions:
        """Every move, in the order played: the decisions, and also those that were forced or had no alternative."""

    @abstractmethod
    def at_nodes(
        self, function: Callable[[Solved], Sequence[Array]], trial: np.ndarray, node: np.ndarray, action: np.ndarray
    ) -> AtNodes:
        """Read quantities `[node, action, batch]` of the solved trials at some places. An axis of 1 broadcasts."""

    @abstractmethod
    def regressors(self, natural: ParameterValues) -> dict[str, Float[np.ndarray, " trial"]]:
        """What the participant believed, expected and learned on each trial."""

    @abstractmethod
    def without(self, trials: np.ndarray) -> "Likelihood":
        """With these trials' choices unscored. A learner still learns from them, and nothing compiles again."""

    @abstractmethod
    def require_possible(self, natural: ParameterValues | None = None) -> None:
        """Refuse data that the agent rules out, at typical values and at any that are given."""

    def by_decision(self, link_values: ParameterValues) -> Float[np.ndarray, " decision"]:
        """The log-probability of each action that was taken."""
        taken = self.decisions.action
        return self.log_probabilities(link_values)[np.arange(len(taken)), taken]

    def sample(self, rng: np.random.Generator, link_values: ParameterValues) -> Int[np.ndarray, " decision"]:
        """Make every recorded decision again, after the history in which the participant made it."""
        return pick(rng, np.exp(self.log_probabilities(link_values)))


def draws_at_once(cost: int) -> int:
    """How many draws to evaluate together, if each takes `cost` probabilities."""
    return int(np.clip(_MOST_ENTRIES // cost, 1, _LARGEST_BATCH))


def to_natural(links: Sequence[Link], link_values: ParameterValues) -> ParameterValues:
    """Invert each parameter's link, in a form that JAX can differentiate."""
    natural = link_values
    for link in dict.fromkeys(link for link in links if link.name != "identity"):
        own = np.array([each == link for each in links])[:, None]
        natural = jnp.where(own, link.traced_inverse(jnp.where(own, link_values, 0)), natural)
    return natural


def pick(rng: np.random.Generator, weights: Float[np.ndarray, "row option"]) -> Int[np.ndarray, " row"]:
    """One option for each row, in proportion to its weights."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative <= rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1).clip(max=weights.shape[1] - 1)


def summing(group: np.ndarray, n_groups: int) -> sparse.csr_array:
    """The matrix `[group, item]` that sums items by group."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape=(n_groups, len(group)))
