"""Python mirt's persons a second on a known bank: rates.py FOLDER OUT.json JOB...

A job is a scoring method, such as EAP, or a selection rule, such as MFI. Each person costs the
peer the same, so a slow job is timed on a sample that takes about a second.
"""

import json
import sys
import timeit
from functools import cache, partial
from pathlib import Path

import mirt
import numpy as np
import pandas as pd
from mirt.cat import CATEngine

folder, output, *jobs = sys.argv[1:]
bank = pd.read_csv(f"{folder}/truth.csv")
parameters = {"discrimination": bank["a1"], "difficulty": -bank["d"] / bank["a1"]}
if bank["g"].any():
    model, parameters["guessing"] = mirt.ThreeParameterLogistic(len(bank)), bank["g"]
else:
    model = mirt.TwoParameterLogistic(len(bank))
model.set_parameters(**{name: values.to_numpy() for name, values in parameters.items()})
model._is_fitted = True


@cache
def wide() -> np.ndarray:
    log = pd.read_csv(f"{folder}/log.csv", usecols=["person", "item", "response"])
    table = np.full((log["person"].max(), len(bank)), -1)
    table[log["person"] - 1, pd.Index(bank["item"]).get_indexer(log["item"])] = log["response"]
    return table


def rate(job: str) -> float:
    if job in ("EAP", "MAP", "ML", "WLE"):
        work, persons = partial(mirt.fscores, model, method=job), wide()
    else:
        engine = CATEngine(model, job, se_threshold=1e-9, max_items=20, min_items=20, seed=1)
        work, persons = engine.run_batch_simulation, np.random.default_rng(1).normal(size=6_000)
    size, seconds = 1, 0.0
    while seconds < 0.4 and size < len(persons):
        size = min(4 * size, len(persons))
        seconds = timeit.timeit(partial(work, persons[:size]), number=1)
    if size == len(persons):  # the jobs that have targets: give the peer its best of several
        seconds = min(timeit.repeat(partial(work, persons), number=1, repeat=3))
    return size / seconds


Path(output).write_text(json.dumps({job: rate(job) for job in jobs}))
