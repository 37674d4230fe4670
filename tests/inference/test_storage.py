import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import pandas as pd
import pytest
from bandit import ONLY_BETA, TASK, study

import pdo_fit as pf
from pdo_fit.inference.arviz_versions import az

STORED = Path(__file__).parents[1] / "stored/format_1"
TABLES = ["population", "participants", "contrasts", "derived", "decompose", "checks", "misfit"]


def test_a_fit_of_ones_own_task_is_whole_without_it(tmp_path):
    task = replace(TASK, name="mine")
    fit = pf.Model(task, parameters=ONLY_BETA).fit(study(), seed=1, method="map", progress=False)
    fit.save(tmp_path / "fit.nc")
    loaded = pf.load(tmp_path / "fit.nc")
    for name in TABLES:
        pd.testing.assert_frame_equal(
            getattr(loaded, name)(), getattr(fit, name)(), check_dtype=False, check_column_type=False
        )
    pd.testing.assert_frame_equal(loaded.data.table, fit.data.table)
    assert (loaded.about, loaded.findings) == (fit.about, fit.findings)
    assert (az.from_netcdf(tmp_path / "fit.nc")["posterior"]["beta"] == fit.idata["posterior"]["beta"]).all()

    with pytest.raises(pf.InputError, match="whose code is not stored"):
        loaded.simulate()
    with pytest.raises(pf.InputError, match="not the one that was fitted"):
        pf.load(tmp_path / "fit.nc", replace(task, initial=[0.6, 0.4])).simulate()
    again = pf.load(tmp_path / "fit.nc", task).simulate(seed=2)
    pd.testing.assert_frame_equal(again.choices, fit.simulate(seed=2).choices)


def test_a_fit_in_format_1_opens(tmp_path):
    fit = pf.load(STORED / "fit.nc")
    pd.testing.assert_frame_equal(
        fit.population().replace("", None), pd.read_csv(STORED / "population.csv"), check_dtype=False
    )
    assert all(len(getattr(fit, name)()) for name in TABLES)
    assert len(fit.simulate(seed=1).choices) == len(fit.data)
    fit.report(tmp_path / "report.html")


def test_a_study_folder_in_format_1_resumes(tmp_path, monkeypatch):
    monkeypatch.delattr("pdo_fit.studies.recovery.refit")
    folder = shutil.copytree(STORED / "study", tmp_path / "study")
    model = pf.Model(TASK, parameters=ONLY_BETA)
    result = model.recover(participants=4, trials=30, replicates=2, method="map", folder=folder, progress=False)
    pd.testing.assert_frame_equal(result.table, pd.read_csv(STORED / "recovery.csv"), check_dtype=False)


def test_a_file_that_is_not_a_fit_is_refused(tmp_path):
    whole = (STORED / "fit.nc").read_bytes()
    for content in (b"", b"participant,trial\n", whole[: len(whole) // 2]):
        (tmp_path / "bad.nc").write_bytes(content)
        with pytest.raises(pf.InputError, match="not a fit that pdo-fit saved, or it is damaged"):
            pf.load(tmp_path / "bad.nc")
    (tmp_path / "new.nc").write_bytes(whole)
    with h5py.File(tmp_path / "new.nc", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(pf.InputError, match="Upgrade pdo-fit"):
        pf.load(tmp_path / "new.nc")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def half(tree, path, **_):
        Path(path).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    fit, path = pf.load(STORED / "fit.nc"), tmp_path / "fit.nc"
    path.write_bytes(b"old")
    monkeypatch.setattr("xarray.DataTree.to_netcdf", half)
    with pytest.raises(pf.InputError, match="No space left"):
        fit.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
