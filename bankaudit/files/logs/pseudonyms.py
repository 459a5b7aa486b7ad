"""Person ids replaced by keyed digests: the same for one key, and unlinkable without it."""

import hmac
from dataclasses import replace

import pyarrow as pa

from bankaudit.files.logs.rows import Rows


def pseudonym(text: str, key: str) -> str:
    """96 bits of HMAC-SHA256. The letter keeps a spreadsheet from reading it as a number."""
    secret = key.encode(errors="surrogateescape")
    return "p" + hmac.digest(secret, text.encode(), "sha256")[:12].hex()


def key_check(key: str | None) -> str | None:
    """What a store keeps, to tell whether a later ingest brings the same key."""
    return None if key is None else pseudonym("\nkey check", key)


def pseudonymise(rows: Rows, key: str, attempts: bool = True) -> None:
    person = rows["person"]
    hidden = [pseudonym(label, key) for label in person.labels.to_pylist()]
    rows.columns["person"] = person.relabelled(pa.array(hidden, pa.string()))
    if attempts and "attempt" in rows and all("attempt" in part.columns for part in rows.parts):
        # A session id leads back to the person. A count such as `2` or `4+` does not.
        labels = rows["attempt"].labels.to_pylist()
        hidden = [x if len(x) <= 2 else pseudonym(f"\nattempt {x}", key) for x in labels]
        rows.columns["attempt"] = rows["attempt"].relabelled(pa.array(hidden, pa.string()))
    for part in rows.parts:  # in a garbled row, any cell may be an id
        part.rejections = [replace(each, values=None) for each in part.rejections]
