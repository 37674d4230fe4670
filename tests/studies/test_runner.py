import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict

import distributed
import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf
from pdo_fit.fitting.sampler import Sampler
from pdo_fit.storage import contents
from pdo_fit.storage.claims import claim
from pdo_fit.studies.runner import Runner

KEYS = [(i,) for i in range(6)]
STUDY = [
    "recover",
    "--task",
    "cue_bandit",
    "--participants",
    "4",
    "--trials",
    "40",
    "--replicates",
    "24",
    "--seed",
    "1",
]
STUDY += ["--chains", "2", "--draws", "300", "--warmup", "150", "--quiet"]


def work(key, rng):
    if key == (4,):
        raise ValueError("no luck")
    return pd.DataFrame({"x": rng.random(2), "trusted": key != (2,)})


def test_failures_are_counted_and_told():
    outcome = Runner(1, progress=False).run(work, KEYS, {})
    assert outcome.tally() == {"replicates": 6, "untrusted": 1, "failed": 1}
    assert ["1 of 6" in each.message for each in outcome.findings("")] == [True, True]
    assert "ValueError: no luck" in outcome.findings("")[1].message


def test_results_do_not_depend_on_the_workers():
    def draw(key, rng):
        return pd.DataFrame({"x": rng.random(2), "trusted": True})

    alone, shared = (Runner(1, jobs, progress=False).run(draw, KEYS, {}).joined("i") for jobs in (1, 2))
    pd.testing.assert_frame_equal(alone, shared)
    assert alone["x"].nunique() == 12


def test_a_folder_resumes_and_refuses_other_settings(tmp_path):
    first, done = Runner(None, folder=tmp_path, progress=False).run(work, KEYS[:3], {"design": 1}), []
    resumed = Runner(None, folder=tmp_path, progress=False).run(
        lambda key, rng: done.append(key) or work(key, rng), KEYS, {"design": 1}
    )
    assert done == KEYS[3:]
    seed = json.loads((tmp_path / "study.json").read_text())["seed"]
    pd.testing.assert_frame_equal(resumed.joined("i"), Runner(seed, progress=False).run(work, KEYS, {}).joined("i"))
    np.testing.assert_array_equal(first.tables[(1,)], resumed.tables[(1,)])
    for runner, design, what in (
        (Runner(folder=tmp_path), 2, "design"),
        (Runner(seed + 1, folder=tmp_path), 1, "seed"),
    ):
        with pytest.raises(pf.InputError, match=f"differs in its {what}"):
            runner.run(work, KEYS, {"design": design})


def test_a_study_leaves_a_users_study_json_alone(tmp_path):
    theirs = tmp_path / "study.json"
    theirs.write_text('{"title": "Rats in a maze", "seed": 3}')
    for options, words in (({}, "did not write it"), ({"overwrite": True, "inputs": [theirs]}, "is an input")):
        with pytest.raises(pf.InputError, match=words):
            Runner(1, folder=tmp_path, progress=False, **options).run(work, KEYS[:1], {})
    assert (list(tmp_path.iterdir()), "Rats" in theirs.read_text()) == ([theirs], True)
    assert Runner(1, folder=tmp_path, progress=False, overwrite=True).run(work, KEYS[:1], {}).tables


def test_a_running_study_keeps_out_a_second_writer_but_not_a_reader(tmp_path):
    runner = Runner(1, folder=tmp_path, progress=False)
    runner.run(work, KEYS[:1], {})
    with claim(tmp_path, contents.STUDY), ThreadPoolExecutor() as pool:
        assert pool.submit(runner.run, work, KEYS[:1], {}).result().tables
        with pytest.raises(pf.InputError, match="Another run of pdo-fit is writing"):
            pool.submit(runner.run, work, KEYS[:2], {}).result()


def test_a_folder_is_read_through_the_defaults_of_what_is_newer(tmp_path):
    def run(sampler, defaults, mean="Normal(0.1, 1.0)"):
        model = {"agent": "pdo", "standard": True, "default_rules": {}}
        model |= {"defaults": defaults, "free": {"beta": {"mean": mean}}}
        settings = {"sampler": sampler, "model": model}
        return Runner(1, folder=tmp_path, progress=False).run(work, KEYS[:1], settings)

    today = asdict(Sampler())
    run({name: value for name, value in today.items() if name != "min_ess"}, {"lapse": 0.0})
    assert run(today, {"lapse": 0.0, "discount": 1.0}, "Normal(0.10000000000000003, 1.0)").tables
    for changed in ([today | {"min_ess": 400}, {"lapse": 0.0}], [today, {"lapse": 0.1}], [today, {}, "Normal(0.2, 1)"]):
        with pytest.raises(pf.InputError, match="other settings"):
            run(*changed)


def test_a_cluster_with_no_workers_says_so_and_goes_on_when_one_comes(monkeypatch, capsys):
    def draw(key, rng):
        return pd.DataFrame({"x": rng.random(2), "trusted": True})

    monkeypatch.setattr("pdo_fit.studies.runner._PATIENCE", 0.1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with ThreadPoolExecutor() as pool, distributed.LocalCluster(n_workers=0, threads_per_worker=1, **local) as cluster:
        study = pool.submit(Runner(1, scheduler=cluster.scheduler_address, progress=False).run, draw, KEYS, {})
        until(lambda: study.done() or "has no workers" in capsys.readouterr().err)
        assert not study.done()
        cluster.scale(1)
        assert list(study.result(60).tables) == KEYS


def until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_a_cluster_survives_a_dead_worker_and_a_dead_driver(command, tmp_path):
    def finished():
        return len(list(tmp_path.glob("broken/replicates/*.json")))

    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *arguments], cwd=tmp_path))
            stack.callback(process.kill)
            return process

        local, card = ["--host", "127.0.0.1", "--no-dashboard"], tmp_path / "scheduler.json"
        start(
            "dask", "scheduler", *local, "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", card
        )
        until(lambda: card.is_file() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        workers = [start("dask", "worker", address, *local, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        driver = start("pdo_fit", *STUDY, "--scheduler", address, "--out", "broken")
        until(lambda: finished() >= 4)
        workers[0].kill()
        so_far = finished()
        until(lambda: finished() >= so_far + 3)
        driver.kill()
        driver.wait()
        assert finished() < 24
        resumed = command(*STUDY, "--scheduler", address, "--out", tmp_path / "broken")

    assert command(*STUDY, "--out", tmp_path / "unbroken").status == resumed.status
    for name in ("recovery.csv", "estimates.csv"):
        assert (tmp_path / "broken" / name).read_text() == (tmp_path / "unbroken" / name).read_text()
    assert pd.read_csv(tmp_path / "broken/recovery.csv")[["replicates", "failed"]].to_numpy().tolist() == [[24, 0]] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the mappings of memory")
def test_compiled_code_does_not_pile_up_over_replicates_of_different_shapes():
    program = """
import numpy as np, pandas as pd
from pdo_fit import jit
from pdo_fit.studies.runner import Runner

def mappings():
    return len(jit._MAPPINGS.read_bytes().splitlines())

def work(key, rng):
    total = sum(float(doubled(np.ones(10 * key[0] + size))) for size in range(1, 6))
    return pd.DataFrame({"total": [total], "mappings": mappings(), "trusted": True})

def study():
    table = Runner(progress=False).run(work, [(i,) for i in range(12)], {}).joined("i")
    assert table["total"].tolist() == [100 * i + 30 for i in range(12)]
    print(table["mappings"].max() - at_first)

doubled = jit.jit(lambda x: (2 * x).sum())
doubled(np.ones(1))
at_first, usual = mappings(), jit._MOST_MAPPINGS
for jit._MOST_MAPPINGS in (at_first + 20, usual):
    study()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    with_limit, without = map(int, ran.stdout.split())
    assert with_limit < without / 2
