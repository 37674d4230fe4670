"""What a program written against a release may use is still there. More may be added."""

import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from stored import surface

import pdo_fit as pf

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("format_*/python.json"))
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text(encoding="utf-8"))


def broken_calls(before, now):
    """Why a call that fitted the signature `before` might not mean the same `now`."""
    by_name, places = {each["name"]: each for each in now}, [each["name"] for each in now]
    for place, old in enumerate(before):
        name = old["name"]
        if old["kind"].startswith("VAR_"):
            if old["kind"] not in [each["kind"] for each in now]:
                yield f"*{name} has gone"
        elif name not in by_name:
            yield f"{name} has gone"
        elif by_name[name]["kind"] not in (old["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is passed in another way"
        elif old["kind"] in POSITIONAL and places.index(name) != place:
            yield f"{name} has moved"
        elif "default" in old and by_name[name].get("default") != old["default"]:
            yield f"{name} has another default"
    known = {each["name"] for each in before}
    for new in now:
        if new["name"] not in known and "default" not in new and not new["kind"].startswith("VAR_"):
            yield f"{new['name']} is new and required"


@pytest.mark.parametrize(
    ("now", "breaks"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, False),
        (lambda a: 0, True),
        (lambda a, b=2: 0, True),
        (lambda a, *, b=1: 0, True),
        (lambda a, c=0, b=1: 0, True),
        (lambda a, b=1, *, c: 0, True),
    ],
)
def test_only_additions_pass_for_the_same_signature(now, breaks):
    assert any(broken_calls(surface.signature(lambda a, b=1: 0), surface.signature(now))) == breaks


@each_release
def test_names_attributes_and_signatures(release):
    before, now = recorded(release, "python"), surface.python()
    assert not before.keys() - now.keys()
    assert not [name for name in before if name.count(".") > 1 and (before[name] is None) != (now[name] is None)]
    assert not [
        f"{name}: {why}" for name, old in before.items() if old is not None for why in broken_calls(old, now[name])
    ]


@each_release
def test_commands_and_flags(release):
    now = surface.commands()
    for command, flags in recorded(release, "commands").items():
        assert {flag: now[command].get(flag) for flag in flags} == flags
        assert not [flag for flag, each in now[command].items() if each["required"] and flag not in flags]


@each_release
def test_sites_of_the_numpyro_model(release):
    assert recorded(release, "sites").items() <= surface.sites().items()


def test_the_names_that_a_users_agent_may_ask_for():
    task = pf.tasks.cue_bandit()
    pf.register_agent(
        "asks_for_all",
        gain=lambda beta, utility, information, transition_entropy, prior, available: beta * utility,
        backup=lambda beta, utility, information, transition_entropy, prior, available, q, policy: q.max(),
    )
    assert pf.solve(task, "asks_for_all").probabilities() == pytest.approx(
        pf.solve(task, "expected_value").probabilities()
    )

    def update(
        task, histories, available, model, values, state, first_observation, actions, observations, utilities, nodes
    ):
        return state

    pf.register_learner(
        "asks_for_all",
        start=lambda task, histories, available, model, values: jnp.zeros(len(task.actions)),
        update=update,
        logits=lambda task, histories, available, model, values, state, history, node, step: state,
        signals=lambda state, first_observation, actions, observations, utilities, nodes: {"earned": utilities.sum()},
        parameters={},
    )
    trial = {"participant": "a", "action_1": "stay", "observation_1": "nothing", "action_2": "safe"}
    trials = pd.DataFrame([trial] * 2)
    np.testing.assert_allclose(pf.Model(task, "asks_for_all").log_likelihood(trials), np.log(0.25))
