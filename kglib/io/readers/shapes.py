"""What a row of triples, queries or labels holds, and how a table's columns are matched to it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from kglib.columns import PARTS
from kglib.errors import InputError, SettingsError, did_you_mean

UNKNOWN = "?"
MAX_MENTIONS = 10**15
NUMBER_TYPES = {"confidence": pa.float64(), "mentions": pa.int64()}
NUMBER = r"^(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

# Each role's column names, the likeliest first.
ALIASES = {
    "head": "head subject subj sub h s entity1 e1 node1 src from start source",
    "relation": "relation predicate relationship rel pred r p property edge link verb type label",
    "tail": "tail object obj t o entity2 e2 node2 dst destination to end target",
    "confidence": "confidence conf",
    "mentions": "mentions mentioncount count",
    "source": "source provenance",
    "name": "id entity mid qid uri iri identifier node key code relation name",
    "label": "label name title displayname text",
}
QUALIFIER = "(entity|node)?(id|name|uri|iri|type)?"

# A cause and its cure. Text and tables are checked by different engines, and share the words.
EMPTY = "the {role} is empty; fill it in or remove the row"
LINE_BREAK = "the {role} holds a line break; replace it with a space"
BAD_NUMBER = {
    "confidence": "the confidence is not a number from 0 to 1; correct it or leave it empty",
    "mentions": "the mentions are not a whole number from 1 up; write it in plain digits or leave it empty",
}
BAD_QUERY = "a query needs ? as either its head or its tail; write it like Tom, studied_at, ?"


class Malformed(ValueError):
    """A row that cannot be read, with the cause and the cure."""


@dataclass(frozen=True)
class Shape:
    noun: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def schema(self) -> pa.Schema:
        columns = [(role, NUMBER_TYPES.get(role, pa.string())) for role in self.roles]
        return pa.schema([*columns, ("line", pa.int64())] if self == QUERIES else columns)

    @property
    def naming_cure(self) -> str:
        cure = f"name the columns {', '.join(self.required)} in a header"
        return f"{cure}, or set input.columns" if self == TRIPLES else cure

    def check(self, cells: Mapping[str, str]) -> dict[str, str | float | None]:
        """A row's values by role, or `Malformed`."""
        row: dict[str, str | float | None] = {role: cells.get(role) or None for role in self.roles}
        for role in self.required:
            text = cells.get(role, "")
            if role == "label":
                continue
            if not text.strip(" \t"):
                raise Malformed(EMPTY.format(role=role))
            if "\n" in text or "\r" in text:
                raise Malformed(LINE_BREAK.format(role=role))
        if self == QUERIES and ((row["head"] == UNKNOWN) == (row["tail"] == UNKNOWN) or row["relation"] == UNKNOWN):
            raise Malformed(BAD_QUERY)
        for role in NUMBER_TYPES:
            if cells.get(role):
                row[role] = parse_number(role, cells[role])
        return row


TRIPLES = Shape("facts", PARTS, ("confidence", "mentions", "source"))
QUERIES = Shape("queries", PARTS)
LABELS = Shape("labels", ("name", "label"))


def parse_number(role: str, text: str) -> float:
    # A comma in a number up to 1 can only be a decimal comma; 1,000 and 1.000 mentions are ambiguous.
    text = text.strip().replace(",", ".") if role == "confidence" else text.strip()
    value = float(text) if re.match(NUMBER, text, re.ASCII) else -1.0
    if role == "confidence" and 0 <= value <= 1:
        return value
    if role == "mentions" and 1 <= value <= MAX_MENTIONS and value.is_integer() and not text.endswith(".000"):
        return int(value)
    raise Malformed(BAD_NUMBER[role])


def plain_word(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def recognise(names: Sequence[str], shape: Shape) -> dict[str, list[int]]:
    """For each role that the names suggest, the columns that suit it best."""
    words = [plain_word(name) for name in names]
    literal = all(role in words for role in shape.required)
    found: dict[str, list[int]] = {}
    for role in shape.roles:
        aliases = [role] if literal and role in shape.required else ALIASES[role].split()
        qualified = [alias + QUALIFIER for alias in aliases if len(alias) > 2 and role in shape.required]
        free = [index for index in range(len(words)) if not any(index in taken for taken in found.values())]
        for pattern in aliases + qualified:
            if matches := [index for index in free if re.fullmatch(pattern, words[index])]:
                found[role] = matches
                break
    return found


def columns_by_name(names: Sequence[str], shape: Shape, wanted: Sequence[str], place: str) -> dict[str, int]:
    """Each role's column, from the usual names and the `role=name` pairs of input.columns."""
    chosen: dict[str, list[int]] = {}
    pairs = [entry.partition("=") for entry in wanted]
    for role, (_, _, name) in zip(_roles([pair[0] for pair in pairs], shape), pairs, strict=True):
        chosen[role] = [index for index, known in enumerate(names) if plain_word(known) == plain_word(name)]
        if not chosen[role]:
            raise InputError(f"{place} has no column {name!r}; correct input.columns.{did_you_mean(name, names)}")
    taken = {index for matches in chosen.values() for index in matches}
    found = recognise(["" if index in taken else name for index, name in enumerate(names)], shape) | chosen
    for role in shape.required:
        if role not in found:
            listed = ", ".join(names)[:200]
            raise InputError(f"{place} has no {role} column among {listed}; {shape.naming_cure}.")
    for role, matches in found.items():
        if len(matches) > 1:
            rivals = " and ".join(repr(names[index]) for index in matches[:2])
            raise InputError(f"{place} has both {rivals} for the {role}; {shape.naming_cure}.")
    return {role: matches[0] for role, matches in found.items()}


def columns_by_position(wanted: Sequence[str], shape: Shape) -> dict[str, int]:
    """Each role's column, from an input.columns that lists roles in order, with - for a column to ignore."""
    positions = [index for index, role in enumerate(wanted) if role.strip() not in ("-", "_", "")]
    columns = dict(zip(_roles([wanted[index] for index in positions], shape), positions, strict=True))
    if missing := [role for role in shape.required if role not in columns]:
        raise SettingsError(f"input.columns names no {missing[0]}; list it, as in head,relation,tail.")
    return columns


def is_positional(wanted: Sequence[str]) -> bool:
    return bool(wanted) and not any("=" in entry for entry in wanted)


def _roles(entries: Sequence[str], shape: Shape) -> list[str]:
    roles = [entry.strip().lower() for entry in entries]
    for role in roles:
        if role not in shape.roles or roles.count(role) > 1:
            raise SettingsError(
                f"input.columns cannot hold {role!r} there; use each of {', '.join(shape.roles)} at most once, "
                "in the file's order (- skips a column) or as head=NAME,relation=NAME,tail=NAME."
            )
    return roles
