"""Models of reaction times: their speed against peers, their calibration, and what the times add.

    python benchmarks/times.py speed|calibration|deadline|window|recovery [--studies N] [--draws N]

`speed` fits a learning diffusion to ../shared/data/fontanesi2019_rl_rt, here and with Stan's `wiener`, which needs
CmdStan. If HSSM is installed, one gradient of its analytical likelihood is timed too.
"""

import argparse
import importlib.util
import resource
import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import pdo_fit as pf
from pdo_fit.arviz_compat import bulk_ess

FILE = Path(__file__).resolve().parents[2] / "shared/data/fontanesi2019_rl_rt/choices.csv"
CENTRES = {"beta": -1.5, "learning_rate": -2.0, "boundary": 0.5, "non_decision": -0.5}
TYPICAL = {"beta": 1.2, "learning_rate": -1.0, "non_decision": -1.2, "contaminant": -3.5}
OF_TIMES = {
    "diffusion": {"boundary": 0.4},
    "race": {"boundary": 0.4, "base_drift": 1.5},
    "lognormal": {"log_time": -0.5, "time_spread": -0.8, "time_entropy": 0.5},
}


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def ours(draws: int) -> np.ndarray:
    """`[chain, draw, quantity]`: the population's four means and four spreads."""
    task = pf.tasks.bandit(4).with_learning(starts_afresh="block")
    free = {name: pf.Free(mean=f"Normal({centre}, 1)", sd="HalfNormal(0.5)") for name, centre in CENTRES.items()}
    fixed = {"initial_value": 27.5, "contaminant": 0, "habit_2": 0, "habit_3": 0, "habit_4": 0}
    data = pf.read_choices(FILE, task, columns={"offered": ["better", "worse"], "forgone": "forgone"})
    fit = pf.Model(task, "q_learning", free | fixed, response="diffusion").fit(
        data, chains=2, draws=draws, seed=1, progress=False
    )
    return np.stack([fit.idata.posterior[f"{name}_{kind}"] for kind in ("mean", "sd") for name in CENTRES], axis=-1)


def compiled_stan(folder: str):
    from cmdstanpy import CmdStanModel

    source = shutil.copy(Path(__file__).with_name("learning_diffusion.stan"), folder)
    return CmdStanModel(stan_file=source, stanc_options={"O1": True})


def stans(model, draws: int) -> np.ndarray:
    trials = pd.read_csv(FILE)
    who, fastest = pd.factorize(trials["participant"])[0], trials.groupby("participant", sort=False)["rt"].min()
    data = {name: trials[name].to_numpy() for name in ("reward", "forgone", "rt")}
    data |= {"N": len(trials), "P": len(fastest), "who": who + 1, "fastest": fastest.to_numpy()}
    data |= {"chosen": trials["action"].to_numpy(), "other": trials.eval("better + worse - action").to_numpy()}
    data |= {"begins": 1 - trials.duplicated(["participant", "block"]).to_numpy(int), "centre": list(CENTRES.values())}
    start = {"mu": data["centre"], "sigma": [0.3] * 4, "z": np.zeros((len(fastest), 3))}
    start["log_non_decision"] = np.log(0.7 * data["fastest"])
    # Rough variances, in the order of the parameters, spare Stan the very long trajectories of its first warm-up.
    rough = np.repeat([0.01, 0.03, 0.06, 0.02], [4, 4, 3 * len(fastest), len(fastest)])
    sampler = {"chains": 2, "iter_warmup": 300, "iter_sampling": draws, "seed": 1, "show_progress": False}
    fit = model.sample(data, inits=start, inv_metric=rough, **sampler)
    steps = fit.method_variables()["n_leapfrog__"].mean()
    print(f"Stan took {steps:.0f} leapfrog steps a draw, and {fit.divergences.sum()} of its transitions diverged.")
    return np.hstack([fit.stan_variable("mu"), fit.stan_variable("sigma")]).reshape(2, draws, 8)


def hssm_gradient() -> float:
    """The CPU seconds of one gradient of its Wiener density on these trials, in JAX and without any learning."""
    import pytensor
    import pytensor.tensor as pt
    from hssm.likelihoods.analytical import logp_ddm

    trials = pd.read_csv(FILE)
    data, (drift, half, delay) = np.column_stack([trials["rt"], 2 * trials["correct"] - 1]), pt.dvectors(3)
    slopes = pytensor.grad(logp_ddm(data, drift, half, 0.5, delay).sum(), [drift, half, delay])
    gradient, values = (
        pytensor.function([drift, half, delay], slopes, mode="JAX"),
        np.outer([0.9, 0.9, 0.05], np.ones(len(data))),
    )
    np.asarray(gradient(*values))
    began = cpu_seconds()
    for _ in range(50):
        np.asarray(gradient(*values))
    return (cpu_seconds() - began) / 50


def speed(studies: int, draws: int) -> None:
    """Compiling counts for us, and not for Stan. So do our checks after sampling."""
    with tempfile.TemporaryDirectory() as folder:
        stan, rates, found = compiled_stan(folder), {}, {}
        for name, sample in {"pdo-fit": lambda: ours(draws), "Stan": lambda: stans(stan, draws)}.items():
            began = cpu_seconds()
            found[name] = sample()
            seconds, ess = cpu_seconds() - began, bulk_ess(found[name]).min()
            rates[name] = ess / seconds
            print(f"{name}: a least ESS of {ess:.0f} in {seconds:.0f} CPU s", flush=True)
    gaps = (found["pdo-fit"].mean(axis=(0, 1)) - found["Stan"].mean(axis=(0, 1))) / found["Stan"].std(axis=(0, 1))
    print(f"That is {rates['pdo-fit'] / rates['Stan']:.1f} times Stan. Means differ by up to {abs(gaps).max():.2f} sd.")
    if importlib.util.find_spec("hssm"):
        print(f"A gradient of HSSM's density takes {1e3 * hssm_gradient():.1f} CPU ms.")


def learner(response: str, deadline: float | None = None) -> pf.Model:
    centres = TYPICAL | OF_TIMES[response]
    free = {each: pf.Free(mean=f"Normal({centre}, 0.3)", sd="HalfNormal(0.3)") for each, centre in centres.items()}
    timed = {"rt": response, "deadline": deadline} if deadline else response
    return pf.Model(pf.tasks.reversal_bandit(arms=2), "q_learning", free | {"habit_2": 0}, response=timed)


def calibration(studies: int, draws: int, deadline: float | None = None) -> None:
    """Of a Q-learner, with contaminants."""
    print("| response | quantities that pass | the least p | fits not to be trusted |\n" + "|---" * 4 + "|")
    for name in OF_TIMES:
        sampler = {"chains": 1, "warmup": 100, "draws": 200}
        model, design = learner(name, deadline), pd.DataFrame({"repeats": [50]})
        table = model.calibrate(design, 3, replicates=studies, seed=1, progress=False, **sampler).table
        worst = table.loc[table["p"].idxmin()]
        passed, least = f"{table['passes'].sum()} of {len(table)}", f"{worst['p']:.4f}, for {worst['quantity']}"
        print(f"| {name} | {passed} | {least} | {worst['untrusted']} of {studies} |", flush=True)


def window(studies: int, draws: int) -> None:
    """What it does to `contaminant` that its times end at the longest response. No part of pdo-fit is used.

    All else is known, so the posterior of its log odds is exact, on a grid of `draws` points.
    """
    rng, prior = np.random.default_rng(0), stats.norm(TYPICAL["contaminant"], np.hypot(0.3, 0.3))
    times = stats.lognorm(np.exp(-0.8), loc=np.exp(TYPICAL["non_decision"]), scale=np.exp(-0.5))
    grid = np.linspace(*prior.interval(1 - 1e-8), draws)
    share = special.expit(grid)[:, None]
    print("| contaminants end at | mean error | mean rank | 95% intervals that cover |\n" + "|---" * 4 + "|")
    for name, known in {"a known 3 s": 3.0, "the longest response": None}.items():
        errors, ranks = [], []
        for truth in prior.rvs(studies, rng):
            rt, is_random = times.rvs(150, rng), rng.random(150) < special.expit(truth)
            longest = known or rt[~is_random].max()
            rt[is_random] = rng.uniform(0, longest, is_random.sum())
            density = (1 - share) * times.pdf(rt) + share * (rt <= longest) / longest
            posterior = special.softmax(prior.logpdf(grid) + np.log(density).sum(axis=1))
            errors.append(posterior @ grid - truth)
            ranks.append(np.interp(truth, grid, posterior.cumsum() - posterior / 2))
        covered = np.mean(np.abs(np.subtract(ranks, 0.5)) < 0.475)
        print(f"| {name} | {np.mean(errors):.3f} | {np.mean(ranks):.3f} | {covered:.1%} |")


def recovery(studies: int, draws: int) -> None:
    """The same simulated choices are fitted with their times and without."""
    rows, world = [], learner("diffusion")
    for seed in range(studies):
        rng, spreads = (
            np.random.default_rng(seed),
            {"beta": 0.4, "learning_rate": 0.7, "boundary": 0.2, "non_decision": 0.2},
        )
        links = {name: rng.normal((TYPICAL | OF_TIMES["diffusion"])[name], sd, 20) for name, sd in spreads.items()}
        truth = pd.DataFrame({name: np.exp(each) for name, each in links.items()}).assign(participant=range(20))
        truth["learning_rate"] /= 1 + truth["learning_rate"]
        trials = world.simulate(truth=truth, seed=seed).choices
        for response in (None, "diffusion"):
            model = pf.Model(world.task, "q_learning", {"habit_2": 0}, response=response)
            people = model.fit(trials, chains=2, draws=draws, seed=seed, progress=False).participants()
            for name, link in {"beta": np.log, "learning_rate": lambda p: np.log(p / (1 - p))}.items():
                own = people[people["parameter"] == name].set_index("participant").loc[list(map(str, range(20)))]
                median, lower, upper = (link(own[each].to_numpy()) for each in ("median", "lower", "upper"))
                scores = {"correlation": np.corrcoef(median, links[name])[0, 1], "width": np.mean(upper - lower)}
                scores["rmse"] = np.sqrt(np.mean((median - links[name]) ** 2))
                scores["coverage"] = np.mean((lower < links[name]) & (links[name] < upper))
                rows.append({"parameter": name, "times": bool(response), **scores})
    print(
        f"{len(trials) // 20} trials each", pd.DataFrame(rows).groupby(["parameter", "times"]).mean().round(2), sep="\n"
    )


if __name__ == "__main__":
    parts = {"speed": (speed, 1, 1_000), "calibration": (calibration, 50, 200), "recovery": (recovery, 5, 400)}
    parts |= {"deadline": (partial(calibration, deadline=2.0), 50, 200), "window": (window, 10_000, 200)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--studies", type=int)
    parser.add_argument("--draws", type=int)
    asked = parser.parse_args()
    warnings.simplefilter("ignore", pf.FitWarning)
    run, studies, draws = parts[asked.part]
    run(asked.studies or studies, asked.draws or draws)
