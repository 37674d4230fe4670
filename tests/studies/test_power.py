import json

import pytest
from expected import OF_SMALL_STUDIES, SHORT_CHAINS, SOME_REPLICATES, warned
from mazes import MAZE, TWO, crossed
from scipy import stats

import pdo_fit as pf

pytestmark = warned(SHORT_CHAINS, SOME_REPLICATES)

MODEL = pf.Model(MAZE, parameters=TWO)


@pytest.mark.slow
def test_with_endless_trials_power_is_that_of_a_t_test():
    model = pf.Model(MAZE, parameters=TWO | {"beta": pf.Free(effects="Normal(0, 100)")})
    result = model.power("beta:group=0.4", crossed(1), 40, 2_000, spreads={"beta": 1.0}, progress=False)
    expected = stats.nct.sf(stats.t.ppf(0.975, 38), 38, 0.4 / (1.0 * (4 / 40) ** 0.5))
    assert result.table["power"].item() == pytest.approx(expected, abs=0.01)


def test_the_command_writes_a_curve(command, tmp_path):
    ran = command("power", "--task", "cue_bandit", "--effect", "beta:drug=0.3", "--within", "--json", "--out", tmp_path)
    printed = json.loads(ran.out)
    needed = [row["participants"] for row in printed["needed"]]
    assert needed[0] > needed[1] > needed[2]
    assert "drug|participant" in printed["formula"]
    assert {"power.csv", "power.png"} <= {path.name for path in tmp_path.iterdir()}
    assert command("power", "--effect", "beta=0.3").status == 2


@pytest.mark.slow
@warned(*OF_SMALL_STUDIES)
@pytest.mark.parametrize(("effect", "within"), [("beta:group=0.5", False), ("beta:drug=0.25", True)])
def test_predicted_power_is_near_simulated_power(effect, within):
    sampler = {"chains": 2, "draws": 300, "warmup": 100, "progress": False}
    spreads = {"beta": 0.4} | ({"beta:drug": 0.3} if within else {})
    result = MODEL.power(effect, crossed(12), 20, 96, within=within, spreads=spreads, replicates=150, seed=1, **sampler)
    print(result.table.round(3).to_string())
    assert 0.3 < result.table["power"].item() < 0.9
    assert result.table["simulated"].item() == pytest.approx(result.table["power"].item(), abs=0.1)
