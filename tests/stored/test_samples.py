"""What a release stored opens whole, and means what it meant then. Only public names are used."""

import io
import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expected import PARETO_K, SHORT_CHAINS, SOME_REPLICATES, warned
from stored import figures, samples

import pdo_fit as pf

pytestmark = warned(
    SHORT_CHAINS,
    PARETO_K,
    SOME_REPLICATES,
    "1 of 3 replicates failed",
    "The fits differ in their free or fixed",
    "beta depends on a, b and",
    ".*These results rest on a fault",
    "This study keeps the prior",
)

HERE = Path(__file__).parent
FITS = sorted(HERE.glob("format_*/fits/*.json"))
STUDIES = sorted(HERE.glob("format_*/studies/*.json"))
FAULTY = HERE / "format_1/studies/recovery_of_an_odd_row.json"


def each(paths, quick=None):
    """If some samples are named as `quick`, the others are slow."""
    cases = [pytest.param(path, marks=[pytest.mark.slow] if quick and path.stem not in quick else []) for path in paths]
    return pytest.mark.parametrize("sample", cases, ids=lambda path: f"{path.parents[1].name}-{path.stem}")


def recorded(sample):
    return json.loads(sample.read_text(encoding="utf-8"))


def unpacked(sample, folder):
    path = folder / "fit.nc"
    path.write_bytes(lzma.decompress(sample.with_suffix(".nc.xz").read_bytes()))
    return path


def task_of(sample):
    """The task to load a fit with. Making its model also registers its agent."""
    fit = samples.FITS.get(sample.stem)
    return fit.model().task if fit and fit.own_task else None


def assert_as_recorded(found, text, rtol=1e-8):
    """A table has the rows and columns that it had. It may have gained columns."""
    before = figures.as_table(text)
    pd.testing.assert_frame_equal(figures.as_table(found)[before.columns], before, rtol=rtol, check_dtype=False)


def assert_same_model(fit, before):
    found = figures.of_model(fit)
    np.testing.assert_allclose(found["log_likelihood"], before["log_likelihood"], atol=1e-9)
    assert_as_recorded(found["simulated_truth"], before["simulated_truth"])
    assert found["simulated_trials"] == before["simulated_trials"]
    assert found["simulated_columns"] == before["simulated_columns"]


@each(FITS)
def test_a_fit_has_its_tables_without_its_code(sample, tmp_path):
    before = recorded(sample)
    for name, found in figures.of_tables(pf.load(unpacked(sample, tmp_path))).items():
        assert_as_recorded(found, before[name])


@each(FITS, quick=["odd_row", "two_bars"])
def test_a_fit_keeps_its_model_even_if_it_is_saved_again(sample, tmp_path):
    fit = pf.load(unpacked(sample, tmp_path), task_of(sample))
    assert_same_model(fit, recorded(sample))
    fit.save(tmp_path / "again.nc")
    again = pf.load(tmp_path / "again.nc", task_of(sample))
    assert_same_model(again, recorded(sample))
    assert (again.about, again.findings) == (fit.about, fit.findings)


@each([path for path in FITS if path.stem in samples.COMPARED])
def test_a_fit_keeps_its_scores_in_a_comparison(sample, tmp_path):
    fit = pf.load(unpacked(sample, tmp_path), task_of(sample))
    assert_as_recorded(figures.of_comparison(fit), recorded(sample)["comparison"], rtol=1e-6)


@each([path for path in FITS if "log_likelihood_at_values" in recorded(path)])
def test_a_model_scores_a_fits_trials_as_it_did(sample, tmp_path):
    fit, trials = samples.FITS[sample.stem], pf.load(unpacked(sample, tmp_path)).data
    found = fit.model().log_likelihood(trials, **fit.values)
    np.testing.assert_allclose(found, recorded(sample)["log_likelihood_at_values"], atol=1e-9)


@each([path for path in FITS if path.stem == "every_key"])
def test_a_model_file_with_every_key_means_the_same(sample, command):
    values = ["--set", "beta=1.5", "--set", "habit_cue=0.3"]
    ran = command("loglik", HERE / "every_key.csv", "--model", HERE / "every_key.toml", *values)
    assert ran.status == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(ran.out)), figures.as_table(recorded(sample)["loglik"]))


@each([path for path in FITS if path.stem == "many_rows"])
def test_a_fit_refuses_another_task(sample, tmp_path):
    with pytest.raises(pf.InputError, match="not the one that was fitted"):
        pf.load(unpacked(sample, tmp_path), samples.two_tests(power=2)).simulate()


@each([path for path in FITS if path.stem == "own_learner"])
def test_a_fit_refuses_a_learner_whose_update_was_edited(sample, tmp_path):
    samples.delta_rule(sign=-1)
    with pytest.raises(pf.InputError, match="'stored_delta' is not the one that was fitted"):
        pf.load(unpacked(sample, tmp_path), samples.even_arms()).simulate()


def test_a_comparison_says_which_fit_rests_on_a_corrected_fault(tmp_path):
    for name, faulty in (("many_rows", False), ("odd_row", True)):
        fit = pf.load(unpacked(HERE / f"format_1/fits/{name}.json", tmp_path), samples.two_tests())
        findings = pf.compare({"one": fit, "other": fit}).findings
        assert any("rest on a fault" in each.message and each.level == "untrusted" for each in findings) == faulty


def copied(sample, folder):
    return shutil.copytree(sample.with_suffix(""), folder / "study")


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*.json")}


@each(STUDIES)
def test_a_study_is_read_from_its_folder(sample, tmp_path):
    folder = copied(sample, tmp_path)
    before, result = contents(folder), samples.STUDIES[sample.stem](folder)
    for name, found in figures.of_study(result).items():
        assert_as_recorded(found, recorded(sample)["stored"][name], rtol=1e-6)
    assert contents(folder) == before
    assert any("rest on a fault" in finding.message for finding in result.findings) == (sample == FAULTY)


@pytest.mark.slow
@each([path for path in STUDIES if path != FAULTY])
def test_a_study_goes_on_as_it_would_have(sample, tmp_path):
    result = samples.STUDIES[sample.stem](copied(sample, tmp_path), more=1)
    for name, found in figures.of_study(result).items():
        assert_as_recorded(found, recorded(sample)["one_more"][name], rtol=1e-4)


def test_a_study_that_rests_on_a_fault_takes_no_more_replicates(tmp_path):
    folder = copied(FAULTY, tmp_path)
    before, result = contents(folder), samples.STUDIES[FAULTY.stem](folder, more=1)
    assert contents(folder) == before
    assert any("takes no more replicates" in finding.message for finding in result.findings)


def test_a_study_says_that_it_keeps_a_default_prior_which_has_changed(tmp_path):
    sample = HERE / "format_1/studies/recovery_of_even_arms.json"
    findings = samples.STUDIES[sample.stem](copied(sample, tmp_path)).findings
    assert any("keeps the prior that it began with" in finding.message for finding in findings)
