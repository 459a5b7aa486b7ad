"""What a file may hold. Each limit is far above real use, and past it we refuse at once."""

from bankaudit.errors import LimitError

ITEMS = 100_000
"""In a log, and so in a bank, which any log may be calibrated into."""
ROWS = 1_000_000_000
"""Row numbers are held in 32 bits."""
PATTERN_RESPONSES = 20_000_000
"""That the frequencies of patterns may stand for, as each is written out in memory."""
COLUMNS = 100_000
LINE_BYTES = 16 * 2**20
DECOMPRESSED_BYTES = 64 * 2**30
"""Of a log that is read a block at a time."""
WHOLE_FILE_BYTES = 2**30
"""Of a file that is read whole: a bank, a key, or a workbook once unpacked."""
ID_CHARACTERS = 1_000
TEXT_BYTES = 2_000_000_000
"""Of the distinct values of one column, which Arrow addresses in 32 bits."""


def refuse_past(limit: int, found: float, what: str, where: object, advice: str = "") -> None:
    if found > limit:
        raise LimitError(f"{where} is past the limit of {limit:,} {what}. {advice}".strip())
