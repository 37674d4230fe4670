"""The same models as a user would write them without pdo-fit's sampler: in plain NumPyro, or with pymdp's agent."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax.nn import log_sigmoid, softplus

import pdo_fit as pf

MAZE = pf.tasks.tmaze()
SIX = ["beta", "loss_aversion", "cost_sensitivity", "habit_left", "habit_right", "habit_cue"]
PAYOFFS = ["cue_cost", "reward_size", "punishment_size"]
FIRST_MOVES = [("centre", "nothing"), ("cue", "cue_left"), ("cue", "cue_right")]
FIRST_MOVES += [(arm, seen) for arm in ("left", "right") for seen in ("reward", "punishment")]


def who(trials: pd.DataFrame) -> np.ndarray:
    return pd.factorize(trials["participant"])[0]


def actions(trials: pd.DataFrame, step: int) -> np.ndarray:
    return pd.Index(MAZE.actions).get_indexer(trials[f"action_{step}"])


def hierarchical(log_likelihood, parameters: int, participants: int):
    """A non-centred NumPyro model around a function of `[parameter, participant]` on the link scale."""

    def model() -> None:
        mean = numpyro.sample("mean", dist.Normal().expand([parameters, 1]).to_event(2))
        sd = numpyro.sample("sd", dist.HalfNormal(0.5).expand([parameters, 1]).to_event(2))
        z = numpyro.sample("z", dist.Normal().expand([parameters, participants]).to_event(2))
        numpyro.factor("choices", log_likelihood(numpyro.deterministic("theta", mean + sd * z)))

    return model


def solver_for_each_trial(trials: pd.DataFrame):
    """The T-maze's log-likelihood, with `pf.solve` under `vmap`."""
    node = pd.MultiIndex.from_tuples(FIRST_MOVES).get_indexer(
        pd.MultiIndex.from_frame(trials[["action_1", "observation_1"]])
    )
    data = trials[PAYOFFS].to_numpy(float), actions(trials, 1), node, actions(trials, 2)

    def one(theta, payoffs, first, node, second):
        values = [*jnp.exp(theta[:3]), *theta[3:], *payoffs]
        policy = pf.solve(MAZE, **dict(zip(SIX + PAYOFFS, values, strict=True)))
        table = jnp.array([list(policy.probabilities(h).values()) for h in [[], *([move] for move in FIRST_MOVES)]])
        return jnp.log(table[0, first]) + jnp.log(table[1 + node, second])

    return lambda theta: jax.vmap(one)(theta.T[who(trials)], *data).sum()


def pymdp_for_each_trial(trials: pd.DataFrame):
    """A pymdp agent for each participant, stepped through the trials. It plans by expected free energy, not PDO."""
    from pymdp.agent import Agent

    n = trials["participant"].nunique()
    sees = np.asarray(MAZE.observation(1.0, 1.0), float)  # [place, side, observation]
    A = jnp.asarray(sees.transpose(2, 0, 1))
    B = [jnp.asarray(np.eye(4)[:, None] * np.ones((4, 4, 4))), jnp.eye(2)[..., None]]
    D = [jnp.eye(4)[0], jnp.full(2, 0.5)]
    agent = Agent([A], B, [jnp.zeros(5)], D, batch_size=n, policy_len=1)
    seen = pd.Index(MAZE.observations).get_indexer(trials["observation_1"])
    columns = [*trials[PAYOFFS].to_numpy(float).T, actions(trials, 1), seen, actions(trials, 2)]
    data = [column.reshape(n, -1).T for column in columns]

    def log_likelihood(theta):
        import equinox

        beta, loss, cost = jnp.exp(theta[:3])
        habits = jax.nn.softmax(jnp.pad(theta[3:], ((1, 0), (0, 0))).T)

        def trial(total, row):
            cue_cost, reward, punishment, first, seen, second = row
            C = jnp.stack([0 * reward, reward, -loss * punishment, -cost * cue_cost, -cost * cue_cost], axis=1)
            own = equinox.tree_at(lambda a: (a.C, a.E, a.gamma), agent, ([C], habits, beta))
            beliefs = [each[:, None] for each in own.D]
            total += jnp.log(own.infer_policies(beliefs)[0][np.arange(n), first]).sum()
            prior = own.update_empirical_prior(jnp.stack([first, 0 * first], axis=1), beliefs)
            beliefs = own.infer_states([seen[:, None]], prior)
            return total + jnp.log(own.infer_policies(beliefs)[0][np.arange(n), second]).sum(), None

        return jax.lax.scan(trial, 0.0, data)[0]

    return log_likelihood


def scan_over_trials(trials: pd.DataFrame):
    """PDO in the cue bandit, learning the risky payouts: written out by hand, and solved inside a `scan`."""
    n, payouts = trials["participant"].nunique(), np.array([0.0, 3, 6, 9, 12])
    context = trials["observation_1"].map({"high": 0, "low": 1, "nothing": 2})
    columns = [
        trials["action_1"] == "ask",
        context,
        trials["action_2"] == "risky",
        trials["observation_2"].astype(int) // 3,
    ]
    data = [column.to_numpy(int).reshape(n, -1) for column in columns]

    def person(theta, *own):
        (beta, increment), (habit_ask, habit_risky) = jnp.exp(theta[:2]), theta[2:]

        def trial(counts, row):
            asked, context, risky, payout = row
            odds = counts / counts.sum(axis=1, keepdims=True)
            means = odds @ payouts
            second = habit_risky + beta * (jnp.append(means, means.mean()) - 6)
            first = habit_ask - beta + softplus(second[:2]).mean() - softplus(second[2])
            belief = jnp.array([[1, 0], [0, 1], [0.5, 0.5]])[context] * odds[:, payout]
            counts += risky * increment * (belief / belief.sum())[:, None] * jnp.eye(5)[payout]
            return counts, log_sigmoid((2 * asked - 1) * first) + log_sigmoid((2 * risky - 1) * second[context])

        return jax.lax.scan(trial, jnp.ones((2, 5)), own)[1].sum()

    return lambda theta: jax.vmap(person)(theta.T, *data).sum()
