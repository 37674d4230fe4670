"""The reference inputs, the public data and the examples."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest

import pdo_fit as pf

EXAMPLES = Path(__file__).parents[2] / "data" / "examples"
BANDIT = {
    "columns": {
        "can_ask": "NoAsk", "action_1": "Resp_1", "observation_1": "Context",
        "action_2": "Resp_2", "observation_2": "Apple",
    },
    "labels": {
        "action_1": {"stay": ["left", ""], "ask": "right"},
        "observation_1": {"nothing": 0, "high": 1, "low": 2},
        "action_2": {"safe": 0, "risky": 1},
    },
}  # fmt: skip


def example(name):
    model = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())
    task = getattr(pf.tasks, model.pop("task"))(**model.pop("settings"))
    return pf.read_choices(EXAMPLES / f"{name}.csv", task, **model)


def paths(table):
    return [" ".join(row.dropna()) for _, row in table.filter(regex="^(action|observation)_").iterrows()]


def test_every_reference_input(shared, subtests):
    for case in pd.read_csv(shared / "inputs/expected.csv").itertuples():
        with subtests.test(case.file):
            if case.exit_status:
                with pytest.raises(pf.InputError) as error:
                    pf.read_choices(shared / "inputs" / case.file, pf.tasks.tmaze())
                message = str(error.value).replace(str(shared / "inputs" / case.file), "FILE")
                assert [word for word in ["FILE", *case.message_holds.split()] if word not in message] == []
                continue
            data = pf.read_choices(shared / "inputs" / case.file, pf.tasks.tmaze())
            free = sum((data.table[f"action_{i}"].notna() & ~data.table[f"forced_{i}"]).sum() for i in (1, 2))
            assert (len(data.participants), free) == (case.participants, case.choices)
            if case.choices == 48:
                clean = pd.read_csv(shared / "inputs/clean.csv")
                pd.testing.assert_frame_equal(data.table[clean.columns], clean, check_dtype=False)


def test_an_outcome_is_refused_as_a_reward_size(shared):
    with pytest.raises(pf.InputError, match="mirrors the outcome"):
        pf.read_choices(
            shared / "inputs/reward_is_the_outcome.csv", pf.tasks.tmaze(), columns={"reward_size": "reward"}
        )


def test_the_cue_bandit_data_match_their_published_counts(shared):
    data = pf.read_choices(shared / "data/zhang2025_cue_bandit", pf.tasks.cue_bandit(), **BANDIT)
    table = data.table
    assert data.participants == [f"uncertainty_{n}_2022" for n in range(1, 26)]
    assert (len(table), table["can_ask"].sum(), (table["action_1"] == "ask").sum()) == (3000, 2242, 1573)
    risky = table[table["action_2"] == "risky"]
    assert risky["observation_1"].value_counts().to_dict() == {"high": 751, "nothing": 711, "low": 192}
    assert set(table["observation_2"]) == {"0", "3", "6", "9", "12"}
    assert data.left_out["reason"].str.contains("SOURCE.txt").sum() == 1


def test_the_rat_sheet():
    data = example("rat_sheet")
    rat = data.table.iloc[:8]
    assert data.participants == ["007", "012"]
    assert paths(rat) == [
        "cue cue_left left reward", "right punishment", "cue cue_right right reward", "cue cue_right right reward",
        "left reward", "cue cue_left right punishment", "right reward", "cue cue_left",
    ]  # fmt: skip
    assert rat[["session", "trial", "dose"]].to_numpy().tolist()[3:5] == [["1", 4, 0], ["2", 1, 0.5]]
    assert rat.index[rat["forced_1"]].tolist() == [2, 6]
    assert not rat["forced_2"].any()
    assert data.left_out[["participant", "trials"]].to_numpy().tolist() == [["007", 1]]
    assert data._where(0).endswith("rat_sheet.csv, line 3")


def test_the_jspsych_export():
    data = example("jspsych_export")
    assert paths(data.table) == [
        "cue cue_left left reward", "right punishment left reward", "cue cue_right",
        "centre nothing left reward", "cue cue_right right reward", "left reward left reward",
    ]  # fmt: skip
    assert data.table["cue_cost"].tolist() == [0.25, 1, 0.25, 1, 0.25, 1]
    assert data.table.loc[0, ["rt_1", "rt_2"]].tolist() == [1132, 414]
    assert data.left_out.query("participant == 'sim01'")["trials"].tolist() == [6, 3, 1]
