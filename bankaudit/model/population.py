"""The distribution of ability, and of speed, among the people who took a test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bankaudit.model.arrays import Floats


@dataclass(frozen=True, eq=False)
class Speed:
    """Speed tau in the time model ln(seconds) ~ N(beta - tau, 1 / alpha^2)."""

    sd: float
    mean: float = 0.0
    correlation: Floats | None = None
    """With each trait; None when times were fitted alone."""

    def in_words(self) -> str:
        tie = "" if self.correlation is None else f", correlation {_listed(self.correlation)}"
        return f"mean {self.mean:z.3f}, SD {self.sd:.3f}{tie}"


@dataclass(frozen=True, eq=False)
class Population:
    """Everyone together, over any groups and covariates. Normal unless it has a histogram."""

    mean: Floats
    cov: Floats
    speed: Speed | None = None
    histogram: tuple[Floats, Floats] | None = None
    """Equally spaced abilities and their shares; one trait only."""

    @staticmethod
    def standard(traits: int = 1) -> "Population":
        return Population(np.zeros(traits), np.eye(traits))

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.cov))

    def in_words(self) -> str:
        """The distribution of ability, as in `a normal (mean 0.000, SD 1.000)`."""
        facts = f"mean {_listed(self.mean)}, SD {_listed(self.sd)}"
        if (traits := len(self.mean)) > 1:
            correlations = self.cov / np.outer(self.sd, self.sd)
            facts += f", correlation {_listed(correlations[np.triu_indices(traits, 1)])}"
        return f"a {'normal' if self.histogram is None else 'histogram'} ({facts})"

    def to_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {"mean": self.mean.tolist(), "cov": self.cov.tolist()}
        if self.speed is not None:
            record["speed"] = {"mean": float(self.speed.mean), "sd": float(self.speed.sd)}
            if self.speed.correlation is not None:
                record["speed"]["correlation"] = self.speed.correlation.tolist()
        if self.histogram is not None:
            nodes, shares = self.histogram
            record["histogram"] = {"theta": nodes.tolist(), "share": shares.tolist()}
        return record

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Population":
        speed = histogram = None
        if saved := record.get("speed"):
            correlation = np.array(saved["correlation"], float) if "correlation" in saved else None
            speed = Speed(saved["sd"], saved["mean"], correlation)
        if saved := record.get("histogram"):
            histogram = np.array(saved["theta"], float), np.array(saved["share"], float)
        mean, cov = np.array(record["mean"], float), np.array(record["cov"], float)
        return Population(mean, cov, speed, histogram)


def _listed(values: Floats) -> str:
    return " / ".join(f"{value:z.3f}" for value in values)
