"""One evaluator for everyone's estimates, independent of the package."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logsumexp

import bankaudit


def loglik(log: pd.DataFrame, table: pd.DataFrame, correlation: float) -> float:
    """On 121 nodes over +-6, or 61 for each of two traits."""
    slopes = table.filter(regex=r"^a\d").to_numpy()
    axis = np.linspace(-6, 6, 121 if slopes.shape[1] == 1 else 61)
    standard = np.stack(np.meshgrid(*[axis] * slopes.shape[1])).reshape(slopes.shape[1], -1)
    cov = correlation + (1 - correlation) * np.eye(len(standard))
    logit = slopes @ np.linalg.cholesky(cov) @ standard + table[["d"]].to_numpy()
    guessing, prior = table[["g"]].to_numpy(), -(standard**2).sum(axis=0) / 2
    chances = np.vstack([(1 - guessing) * expit(-logit), guessing + (1 - guessing) * expit(logit)])
    rows = pd.Index(table["item"]).get_indexer(log["item"]) + len(table) * log["response"]
    person = pd.factorize(log["person"])[0]
    given = sparse.csr_array((np.ones(len(log)), (person, rows)), (person.max() + 1, len(chances)))
    return float((logsumexp(given @ np.log(chances) + prior, axis=1) - logsumexp(prior)).sum())


def in_mirt_layout(fit: bankaudit.Calibration) -> tuple[pd.DataFrame, float]:
    table = fit.items.rename(columns={"a": "a1", "intercept": "d", "c": "g"})
    # An item without estimates counts as a coin toss, which can only lower our figure.
    columns = table.filter(regex=r"^(item|a\d|d|g)$").fillna(0)
    return columns, fit.summary["population"]["cov"][0][-1]
