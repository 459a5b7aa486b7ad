"""One fit by a Python peer, in the peers' own environment: fit.py PEER MODEL FOLDER OUT.csv"""

import sys
import time

import numpy as np
import pandas as pd

peer, model, folder, output = sys.argv[1:5]
log = pd.read_csv(f"{folder}/log.csv", usecols=["person", "item", "response"])
person, (item, items) = pd.factorize(log["person"])[0], pd.factorize(log["item"], sort=True)
wide = np.full((person.max() + 1, len(items)), -1 if peer == "mirt" else np.nan)
wide[person, item] = log["response"]
del log

if peer == "mirt":
    import mirt

    def fit() -> tuple[np.ndarray, ...]:
        tuned = {"n_quadpts": 61, "accelerate": "squarem", "compute_standard_errors": False}
        found = mirt.fit_mirt(wide, model=model.upper(), **tuned).model.parameters
        return found["discrimination"], found["difficulty"], found.get("guessing", 0)
else:
    import theta

    def fit() -> tuple[np.ndarray, ...]:
        found = theta.fit(wide, model.upper())
        return found.a, found.b, found.c


# theta-irt compiles on its first call, so "warm" asks for a second.
for _ in range(1 + ("warm" in sys.argv[5:])):
    started = time.perf_counter()
    a, b, guessing = (np.asarray(values, float) for values in fit())
    seconds = time.perf_counter() - started
table = {"item": items, "a1": a, "d": -a * b, "g": guessing, "seconds": seconds}
pd.DataFrame(table).to_csv(output, index=False)
