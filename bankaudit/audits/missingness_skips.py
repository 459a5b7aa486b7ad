"""Omitted and not-reached items: how common, who leaves them, and what their scoring changes."""

from math import erfc
from typing import Any

import numpy as np
import pandas as pd

from bankaudit.audits.findings import AuditResult, finding_rows, stack
from bankaudit.audits.missingness_fits import Reference
from bankaudit.audits.missingness_unanswered import KINDS, as_wrong, skip_counts, without_skips
from bankaudit.calibration.ignorability import PRACTICAL_SIZE
from bankaudit.model.arrays import Floats, Ints
from bankaudit.model.wording import count, some

_FEWEST_SKIPPERS = 20
_FEWEST_RESPONSES = 100
_BANDS = 5
_SLOPE_RATIO = 1.3


def skips(reference: Reference, min_effect: float, level: float) -> list[AuditResult]:
    """Nothing, if the log shows no skipped item."""
    if (found := without_skips(reference.log)) is None:
        return []
    log, people = found[0], reference.people.take(found[1])
    by_attempt, kinds = skip_counts(log)
    if not kinds:
        return []
    given = log.lengths + sum(by_attempt.values())
    rates = {kind: skipped / given for kind, skipped in by_attempt.items()}
    ignored, ability = reference.refit(log, people)
    fits = {"wrong": reference.refit(as_wrong(log, list(kinds)), people)[0]}
    if len(kinds) > 1:
        fits["omits_wrong"] = reference.refit(as_wrong(log, ["omitted"]), people)[0]
    fits["modelled"] = reference.refit(log, people.with_covariates(rates, check=False))[0]

    n = log.item_counts()[0] + sum(kinds.values())
    items = pd.DataFrame({"item": log.items, "n": n})
    for kind, skipped in kinds.items():
        items[kind] = skipped / np.maximum(n, 1)
    items["difficulty"], items["slope"] = ignored.difficulty, ignored.discrimination
    # The b of a nearly flat item can move far and change nothing.
    damping = np.minimum(1, 2 * items["slope"].abs() / items["slope"].abs().median())
    for name, fit in fits.items():
        items[f"difficulty_change_{name}"] = fit.difficulty - ignored.difficulty
        items[f"slope_change_{name}"] = fit.discrimination - ignored.discrimination
    change = items["difficulty_change_wrong"].where(n >= _FEWEST_RESPONSES)
    matters = bool(((change * damping).abs() >= min_effect).any())
    whole = stack(
        _relation(kind, rate, given, ability, matters, level / len(kinds))
        for kind, rate in rates.items()
    )
    related = bool((whole["status"] == "flag").any())
    steeper = np.abs(1 + items["slope_change_wrong"] * damping / items["slope"])
    apart = ((change - change.median()) * damping).abs() >= min_effect
    apart |= change.notna() & ~steeper.between(1 / _SLOPE_RATIO, _SLOPE_RATIO)
    items = items.assign(skipped=items[list(kinds)].sum(axis=1))
    flag = related & apart & (items["skipped"] > items["skipped"][n > 0].median())
    rows = _item_rows(items, change, flag)[n > 0]
    headline = whole["reason"].tolist()
    if change.notna().any():
        most = (change * damping).abs().idxmax()
        headline.append(
            f"Scoring them wrong moves the typical item's difficulty by {change.median():+.2f}, "
            f"and {items['item'][most]}'s by {change[most]:+.2f}."
        )
    if flag.any():
        named = f"{count(int(flag.sum()), 'item')}: {some(items['item'][flag], 6)}"
        headline.append(f"The choice of rule matters most for {named}.")
    summary = {
        row.check: {"rate": row.rate, "ability_correlation": row.effect}
        for row in whole.itertuples()
    }
    tables = {"missingness_skips": items[n > 0], "missingness_bands": _by_ability(rates, ability)}
    notes = [
        "Most attempts answer nearly the same items, so an absent row is taken as a skipped item. "
        "A status column, or --omitted-codes and --not-reached-codes, tells the two kinds apart."
    ] * ("absent" in kinds)
    return [AuditResult(stack([whole, rows]), headline, {"skips": summary}, tables, notes)]


def _relation(
    kind: str, rate: Floats, given: Ints, ability: Floats, matters: bool, level: float
) -> pd.DataFrame:
    """Ability comes from answered items alone, so the skips do not make the link themselves."""
    skippers, overall = np.count_nonzero(rate), float(np.average(rate, weights=given))
    link = se = p = np.nan
    if skippers >= _FEWEST_SKIPPERS and rate.std() > 1e-9 and ability.std() > 1e-9:
        products = (rate - rate.mean()) * (ability - ability.mean()) / rate.std() / ability.std()
        link, se = products.mean(), products.std() / np.sqrt(len(rate))
        p = erfc(abs(link) / se / np.sqrt(2))
    share = f"{overall:.1%} of items given were {KINDS[kind]}, in {count(int(skippers), 'attempt')}"
    related = p <= level and abs(link) >= PRACTICAL_SIZE
    who = f"more often by {'weaker' if link < 0 else 'abler'} people (r = {link:.2f})"
    calm = (
        f"{who}, but their scoring hardly matters" if related else "with no clear link to ability"
    )
    return finding_rows(
        kind,
        n=len(rate),
        effect=link,
        se=se,
        p=p,
        q=p,
        flag=related and matters,
        enough=bool(np.isfinite(p)),
        if_flag=f"{share}, {who}. They are not missing at random: calibrate under the rule that "
        "scoring uses, or give each attempt's rate as a covariate.",
        if_ok=f"{share}, {calm}.",
        if_insufficient=f"{share}: too few to relate to ability.",
        rate=overall,
    )


def _item_rows(items: pd.DataFrame, change: pd.Series, flag: pd.Series) -> pd.DataFrame:
    def moved(row: Any) -> str:
        return (
            f"Skipped by {row.rate:.0%}. Scoring skips as wrong moves its difficulty by "
            f"{row.effect:+.2f} and its slope by {row.slope_change:+.2f}."
        )

    return finding_rows(
        "skip_treatment",
        item=items["item"],
        n=items["n"],
        effect=change,
        flag=flag.to_numpy(),
        enough=change.notna().to_numpy(),
        if_flag=moved,
        if_ok=moved,
        slope_change=items["slope_change_wrong"],
        rate=items["skipped"],
    )


def _by_ability(rates: dict[str, Floats], ability: Floats) -> pd.DataFrame:
    band = np.ceil(pd.Series(ability).rank(pct=True) * _BANDS).astype(int)
    means = pd.DataFrame({"ability": ability, **rates}).groupby(band.rename("fifth")).mean()
    return means.reset_index()
