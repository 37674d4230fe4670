"""Does PDO with learning predict people in the two-step task as well as the field's standard model does?

    python analyses/two_step_people.py choices.csv.gz --out DIR

The data are from the replication study of Zorowitz and colleagues (2023), published under the MIT licence in
`02_Replication/` of https://github.com/nivlab/sciops. The first 50 people of the file are fitted. The hybrid of Daw et
al. (2011) has a term for repeating the first choice, so PDO is fitted both without `stickiness` and with it.
"""

from pathlib import Path

import pandas as pd
from planners import compare, fitted, run

import pdo_fit as pf

TASK = pf.tasks.two_step()
PEOPLE = 50
MODELS = {
    "hybrid": pf.Model(TASK, "hybrid"),
    "pdo": pf.Model(TASK),
    "pdo with stickiness": pf.Model(TASK, parameters={"stickiness": pf.Free()}),
}


def main(file: Path, out: Path, **sampler: int) -> bool:
    """Returns whether the comparison can be trusted."""
    trials = pd.read_csv(file)
    data = pf.read_choices(trials[trials["participant"].isin(trials["participant"].unique()[:PEOPLE])], TASK)
    return compare({name: fitted(name, model, data, out, **sampler) for name, model in MODELS.items()}, out).trustworthy


if __name__ == "__main__":
    run(main, __doc__)
