"""What to read from a source, settled from its header before any rows are read."""

from collections.abc import Sequence
from dataclasses import dataclass

from bankaudit.errors import InputError
from bankaudit.files import limits
from bankaudit.files.cells import as_text, plain_name
from bankaudit.files.logs.options import ROLES, LogOptions
from bankaudit.files.logs.roles import (
    LONG_ROLES,
    WIDE_ROLES,
    assign_roles,
    no_column,
    spelled_as,
)
from bankaudit.files.logs.scores import AnswerKey
from bankaudit.files.logs.sources import Header, Source
from bankaudit.files.logs.wide import ItemColumns, find_items, find_times, is_declared_wide
from bankaudit.model.wording import some


@dataclass(frozen=True, eq=False)
class Request:
    """What the caller wants of each input."""

    options: LogOptions
    key: AnswerKey | None = None
    columns: Sequence[str] | None = None
    """The person-level columns that must be read. None: read every column, as for a store."""
    holds: str = "responses"
    """`responses`, `times`, `either`, or `store`."""
    alone: bool = True
    """Whether this is the only input, so that every column the options name must be in it."""


@dataclass(frozen=True, eq=False)
class Plan:
    roles: dict[str, int]
    others: dict[str, int]
    varying: set[str]
    wide: ItemColumns | None
    holds: str


def store_plan(header: Header, request: Request) -> Plan:
    roles = {name: k for k, name in enumerate(header.names) if name in LONG_ROLES}
    return _with_others(header, request, roles, None, "store")


def make_plan(source: Source, request: Request) -> Plan:
    options, names = request.options, source.names
    has_item = options.columns.get("item") or spelled_as("item", names)
    if request.holds == "times" and not has_item and not spelled_as("time", names):
        roles = assign_roles(names, WIDE_ROLES, options, source.name)
        _settle_wide_person(source, options, roles)
        wide, holds = find_times(source, options, roles.values()), "times"
    elif request.holds != "times" and (
        is_declared_wide(options) or (options.layout == "auto" and not has_item)
    ):
        wide = find_items(source, options, request.key)
        limits.refuse_past(limits.ITEMS, len(wide.items), "items", source.name)
        roles = assign_roles(names, WIDE_ROLES, options, source.name, wide.columns)
        _settle_wide_person(source, options, roles)
        holds = "responses"
    else:
        wide, roles = None, assign_roles(names, LONG_ROLES, options, source.name)
        holds = _settle_long_roles(source, request, roles)
    for role, name in options.columns.items():
        if request.alone and name and role not in roles:
            if role not in (WIDE_ROLES if wide else LONG_ROLES):
                raise InputError(
                    f"--column {role}= does not apply to a {'wide' if wide else 'long'} file "
                    f"such as {source.name}."
                )
            raise no_column(role, names, options, source.name)
    if wide and holds != "times" and options.columns.get("time") == "":
        wide.blocks.pop("time", None)
    return _with_others(source, request, roles, wide, holds)


def _settle_wide_person(source: Source, options: LogOptions, roles: dict[str, int]) -> None:
    has_row_names = source.names[0] == "" and any(as_text(source.head[0]).to_pylist())
    if "frequency" in roles:
        if "person" in roles and "frequency" not in options.columns:
            raise InputError(
                f"{source.name} has both person ids and a column {source.names[roles['frequency']]}"
                ". If its rows are patterns give --column person= and if not, --column frequency="
            )
        roles.pop("person", None)
    elif "person" not in roles and "person" not in options.columns and has_row_names:
        roles["person"] = 0


def _settle_long_roles(source: Source, request: Request, roles: dict[str, int]) -> str:
    options, names = request.options, source.names
    sitting = names[roles["attempt"]] if "attempt" in roles.keys() - options.columns.keys() else ""
    if "person" not in roles and plain_name(sitting) in ("sessionid", "attemptid", "sittingid"):
        roles["person"] = roles.pop("attempt")
    if "option" not in roles and "option" not in options.columns:
        if request.key is not None and "response" in roles:
            roles["option"] = roles["response"]
        elif "response" in roles:  # Concerto's `response`, once `score` has been chosen
            for spare in spelled_as("response", names, roles.values()):
                if plain_name(names[spare]) == "response":
                    roles["option"] = spare
    score = "response" if request.key is None else "option"
    if request.key is not None:
        roles.pop("response", None)
    times_only = request.holds == "times" or (
        request.holds == "either" and score not in roles and "time" in roles
    )
    for role in ("person", "item", "time" if times_only else score):
        if role not in roles:
            raise no_column(role, names, options, source.name)
    if times_only:
        for role in roles.keys() - {"person", "attempt", "item", "time", "timestamp", "position"}:
            del roles[role]
    return "times" if times_only else "responses"


def _with_others(
    source: Header, request: Request, roles: dict[str, int], wide: ItemColumns | None, holds: str
) -> Plan:
    options, others, varying = request.options, {}, set()
    if "group" in roles:
        others["group"] = roles.pop("group")
    used = {*roles.values(), *(wide.columns if wide else ())}
    used |= {k for k in others.values() if plain_name(source.names[k]) == "group"}
    asked = {plain_name(name) for name in [*(request.columns or ()), *(options.keep_columns or ())]}
    # Names, addresses and the like would undo the pseudonyms.
    only_asked = options.keep_columns is not None or options.pseudonym_key is not None
    present = set(map(plain_name, source.names))
    absent = [name for name in options.keep_columns or () if plain_name(name) not in present]
    if absent and request.alone:
        raise InputError(f"{source.name} has no column {some(absent)} (--keep-columns).")
    for k, name in enumerate(source.names):
        wanted = plain_name(name) in asked
        if k in used or not name or holds == "times" or (only_asked and not wanted):
            continue
        skippable = request.columns is not None and not (wanted or wide or options.attempt_gap)
        if skippable and _varies_in_head(source, roles, k):
            varying.add(name)
            continue
        while name.casefold() in (*ROLES, *map(str.casefold, others)):
            name = f"original_{name}"
        others[name] = k
    return Plan(roles, others, varying, wide, holds)


def _varies_in_head(source: Header, roles: dict[str, int], column: int) -> bool:
    """A column such as a row id would be costly to hold, and is of no use for analysis."""
    keys = [roles[role] for role in ("person", "attempt") if role in roles]
    cells = [[x.strip() for x in as_text(source.head[k]).to_pylist()] for k in (*keys, column)]
    seen = {row for row in zip(*cells, strict=True) if row[0] and row[-1]}
    return len({row[:-1] for row in seen}) + 2 < len(seen)
