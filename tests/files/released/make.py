"""Freeze what the installed bankaudit writes: `python make.py`, with a release installed.

The folder is named after the version. Later releases must open it, so never edit it.
"""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import bankaudit

ITEMS = [f"{number:02}" for number in range(1, 11)]
SCORED = "inputs/march.csv.gz"
CALIBRATIONS = {
    "2pl": {},
    "3pl": {"model": "3pl"},
    "two-traits": {"loadings": "inputs/loadings.csv"},
    "anchored": {"anchors": "inputs/anchors.csv"},
    "grouped": {"group": "group"},
}


def write_inputs():
    rng = np.random.default_rng(1)
    truth = pd.DataFrame({"item": ITEMS, "a": 1.4, "b": np.linspace(-1.5, 1.5, 10).round(2)})
    truth.iloc[::2].assign(D=1).to_csv("inputs/anchors.csv", index=False)
    verbal = np.arange(10) % 2
    loadings = pd.DataFrame({"item": ITEMS, "verbal": verbal, "number": 1 - verbal})
    loadings.to_csv("inputs/loadings.csv", index=False)
    months = {"january": ("2026-01", 200), "february": ("2026-02", 200), "march": ("2026-03", 20)}
    for name, (month, people) in months.items():
        rows = [
            row
            for number in range(people)
            for row in attempt(f"{name[0]}{number}", f"{month}-{1 + number % 28:02}", truth, rng)
        ]
        pd.DataFrame(rows).to_csv(
            f"inputs/{name}.csv.gz", index=False, compression={"method": "gzip", "mtime": 0}
        )


def attempt(person, day, truth, rng):
    group = rng.choice(["north", "south"])
    traits = rng.multivariate_normal([0.5 * (group == "south")] * 2, [[1, 0.6], [0.6, 1]])
    speed, reached = rng.normal(0, 0.3), 8 if rng.random() < 0.1 else 10
    for position, item in enumerate(truth.sample(frac=1, random_state=rng).itertuples(), 1):
        status = "omitted" if rng.random() < 0.03 else "answered"
        status = "not_reached" if position > reached else status
        right = rng.logistic() < item.a * (traits[item.Index % 2] - item.b)
        yield {
            "person": person,
            "item": item.item,
            "position": position,
            "response": int(right) if status == "answered" else "",
            "status": status,
            "time": round(rng.lognormal(3.5 - speed, 0.4)) if position <= reached else "",
            "timestamp": f"{day}T09:{position:02}:00",
            "group": group,
        }


def write_outputs():
    bankaudit.ingest("inputs/january.csv.gz", "store")
    bankaudit.ingest("inputs/february.csv.gz", "store")
    for name, options in CALIBRATIONS.items():
        assert bankaudit.calibrate("store", f"runs/{name}", **options).usable
        bankaudit.score(SCORED, f"runs/{name}", output=f"scores/{name}.csv")
    bankaudit.audit("all", "store", "runs/2pl", output="runs/audit")
    bankaudit.simulate("runs/2pl", length=4, examinees=200, output="runs/simulation")
    # The pages are large, and nothing reads them back.
    for path in [*Path().rglob("report.html"), *Path().rglob(".bankaudit-lock")]:
        path.unlink()


if __name__ == "__main__":
    folder = Path(__file__).parent / bankaudit.__version__
    (folder / "inputs").mkdir(parents=True)
    with chdir(folder):
        write_inputs()
        write_outputs()
