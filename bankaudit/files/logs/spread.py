"""A log opened where its work will be done: in this process, or on a cluster's workers."""

from collections.abc import Sequence
from typing import Any

from bankaudit.engine.hosts import HERE, current_host
from bankaudit.engine.logs import SpreadLog
from bankaudit.files.logs.options import LogOptions
from bankaudit.files.logs.read import read_log
from bankaudit.model.log import Log


def open_log(source: Any, options: LogOptions | None = None, columns: Sequence[str] = ()) -> Log:
    """Takes what `read_log` takes."""
    responses, host = read_log(source, options, columns), current_host()
    return responses if host is HERE else SpreadLog.sent(responses, host)
