"""Gives a table's columns their roles: by a header that is known as a whole, or by input.columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from kglib.errors import InputError, SettingsError, did_you_mean
from kglib.io.readers.rows import ATTRIBUTES, DECISIONS, LABELS, MARKS, TRIPLES, RowType, is_mark

# The names of the head and tail columns, and what the same convention calls the relation. See `plain_word`.
KNOWN_HEADERS = {
    ("head", "tail"): ["relation"],
    ("subject", "object"): ["predicate", "edgelabel"],  # KGX, SSSOM, SPARQL results
    ("subj", "obj"): ["pred"],
    ("sub", "obj"): ["pred"],
    ("s", "o"): ["p"],
    ("h", "t"): ["r"],
    ("entity1", "entity2"): ["relation"],
    ("node1", "node2"): ["label"],  # KGTK
    ("startid", "endid"): ["type"],  # Neo4j
    ("src", "dst"): ["relationship"],  # GraphFrames
    ("source", "target"): ["metaedge"],  # Hetionet, Gephi, Cytoscape
    ("xindex", "yindex"): ["relation"],  # PrimeKG
}
END_SUFFIXES = ("", "id", "name", "uri", "iri", "entity", "node", "entityid", "entityname", "nodeid")
RELATION_SUFFIX = "(id|name|uri|iri|type)?"
RELATION = f"(relation|predicate|relationship|metaedge|rel|pred){RELATION_SUFFIX}"
MAYBE_RELATION = f"(property|edge|link|verb|interaction|type){RELATION_SUFFIX}|r|p|(edge)?label"
# These also name dates and origins, so they count only in a header that has no other unknown column.
MAYBE_ENDS = {"head": ["from", "start", "source", "src"], "tail": ["to", "end", "target", "dst", "destination"]}
OPTIONAL = {
    "confidence": "confidence|conf",
    "mentions": "mentions|mentioncount|count",
    "source": "source|provenance",
    "negated": "(is)?negated|negation|(is)?negative|not|(is)?false",
    "qualifier": "qualifier|predicatemodifier",
}
MAYBE_TRUTH = "(gold|true)?label|(ground)?truth|(is)?(true|correct|valid|positive)|class|gold|y|verdict|decision|target"
NEVER_TRUTH = "id|index|key|unnamed0|accepted|stored|implied|(is)?directed"
NOT_AN_END = "|".join([*OPTIONAL.values(), MAYBE_TRUTH, NEVER_TRUTH, "|weight|score|probability|note"])
EDGE_DIRECTIONS = {"directed", "undirected", "mixed"}  # Gephi's Type column
NAME_COLUMN = r"(entity|node|relation)?(id|uri|iri)|entity|node|relation|item|identifier|mid|qid|code"
ATTRIBUTE_COLUMNS = {  # for each role, its names from the surest to the least sure
    "entity": ["entity", "id", f"{NAME_COLUMN}|subject|subj|head|s|h|node1", "name"],
    "attribute": ["attribute", "attr|property|predicate|pred|relation|key|field|p|r", "name|label"],
    "value": ["value", "literal|object|obj|tail|o|t|node2", "text|description"],
    "datatype": ["datatype"],
    "language": ["language|lang"],
}

FirstValues = Callable[[int], Sequence[str]]  # the first values of the column at a position


@dataclass(frozen=True)
class Columns:
    """Where a table has each role."""

    positions: dict[str, int]
    header: tuple[str, ...] = ()
    order_assumed: bool = False
    """Neither a header nor input.columns confirms the order, so it is checked once all rows are read."""

    def declarations(self) -> set[tuple[str, ...]]:
        """The columns taken and ignored, for `Tally.declared`."""
        names = dict(enumerate(self.header))
        taken = {("column", role, names.get(index) or f"column {index + 1}") for role, index in self.positions.items()}
        ignored = {("ignored", name) for index, name in names.items() if name and index not in self.positions.values()}
        return {*taken, *ignored, *([("order assumed",)] if self.order_assumed else [])}


def plain_word(name: str) -> str:
    """A column's name in lower case, without punctuation and Neo4j's types: `p:START_ID(Person)` is `startid`."""
    neo4j = re.fullmatch(r".*:(START_ID|END_ID|ID|TYPE)(?:\(.*\))?|(.+):(?:int|long|float|double|boolean|string)", name)
    if neo4j:
        name = neo4j[1] or neo4j[2]
    return "nodelabels" if name == ":LABEL" else re.sub(r"[\W_]+", "", name.casefold())


def naming_cure(row_type: RowType) -> str:
    """How to say which column is which."""
    if row_type == ATTRIBUTES:
        return "give one value a row, under the header entity, attribute, value or, for texts alone, entity, text"
    cure = f"name the columns {', '.join(row_type.required)} in the header"
    return f"{cure}, or set input.columns to head=NAME,relation=NAME,tail=NAME" if row_type == TRIPLES else cure


def is_known_header(header: Sequence[str], row_type: RowType) -> bool:
    """Whether a row has names for all the required columns."""
    words = [plain_word(name) for name in header]
    if row_type == LABELS:
        return all(_label_candidates(header).values())
    if row_type == ATTRIBUTES:
        found = _attribute_candidates(words)
        is_row = len(header) == 3 and found["entity"] == [1] and not found["attribute"]  # as in Q1, name, Tom Alder
        return bool(found["entity"]) and not is_row and all(len(name.split()) <= 2 for name in header)
    return bool(_end_pairs(words) and _matching(words, f"{RELATION}|{MAYBE_RELATION}"))


def is_sparql_header(header: Sequence[str]) -> bool:
    """Whether all the column names are SPARQL variables."""
    return bool(header) and all(re.fullmatch(r"\?\w+", name) for name in header)


def columns_by_name(
    header: Sequence[str], row_type: RowType, wanted: Sequence[str], first_values: FirstValues, place: str
) -> Columns:
    """The columns that the header names, and those that `wanted` does with entries of `role=name`."""
    given: dict[str, int] = {}
    words = [plain_word(name) for name in header]
    for role, _, name in (entry.partition("=") for entry in wanted):
        names, sought = (header, name) if name in header else (words, plain_word(name))
        if sought not in names:
            raise InputError(f"{place} has no column {name!r}; correct input.columns.{did_you_mean(name, header)}")
        _add_role(given, role, names.index(sought))
        words[names.index(sought)] = ""

    if row_type == LABELS:
        found = _label_candidates(header)
    elif row_type == ATTRIBUTES:
        found = _attribute_candidates(words)
        if len(header) > 2 and not any(found[role] for role in row_type.optional):
            raise InputError(f"{place} ({', '.join(header)[:200]}) has no attribute column; {naming_cure(row_type)}.")
    else:
        found = _triple_candidates(words, given, first_values)
        if row_type == DECISIONS:
            found["decision"] = _matching(words, "decision") or _matching(words, "verdict")
            found |= {role: _matching(words, role) for role in DECISIONS.optional}
        _check_id_spaces(header, found, first_values, place)
    found |= {role: [index] for role, index in given.items()}
    roles = [role for role in (*row_type.roles, *(MARKS if row_type == TRIPLES else ())) if found.get(role)]
    if missing := [role for role in row_type.required if role not in roles]:
        role = min(missing, key=lambda role: role in words)
        why = " (one that is empty, or holds only directions or truth marks, is none)" if role == "relation" else ""
        raise InputError(f"{place} ({', '.join(header)[:200]}) has no {role} column{why}; {naming_cure(row_type)}.")
    for role in roles:
        if len(found[role]) > 1:
            both = " and ".join(repr(header[index]) for index in found[role][:2])
            raise InputError(f"{place} has both {both} for the {role}; remove one, or {naming_cure(row_type)}.")
    positions = {role: found[role][0] for role in roles}
    unused = [index for index, word in enumerate(words) if word and index not in positions.values()]
    if row_type == TRIPLES and len(unused) == 1 and not re.fullmatch(NEVER_TRUTH, words[unused[0]]):
        _refuse_unknown_marks(header[unused[0]], first_values(unused[0]), place)
    return Columns(positions, tuple(header))


def columns_by_position(wanted: Sequence[str], header: Sequence[str] = ()) -> Columns:
    """The columns of an input.columns that lists roles in order."""
    positions: dict[str, int] = {}
    for index, role in enumerate(wanted):
        _add_role(positions, role, index)
    if missing := [role for role in TRIPLES.required if role not in positions]:
        raise SettingsError(f"input.columns names no {missing[0]}; list it, as in head,relation,tail.")
    return Columns(positions, tuple(header))


def is_positional(wanted: Sequence[str]) -> bool:
    """Whether input.columns lists roles in order, rather than by name."""
    return bool(wanted) and not any("=" in entry for entry in wanted)


def _add_role(positions: dict[str, int], role: str, index: int) -> None:
    role, roles = role.strip().lower(), (*TRIPLES.roles, *MARKS)
    if role in ("-", "_", "", "ignore"):
        return
    if role not in roles or role in positions:
        raise SettingsError(
            f"input.columns cannot hold {role!r} there; use each of {', '.join(roles)} at most once, "
            "in the file's order (- skips a column) or as head=NAME,relation=NAME,tail=NAME (ignore=NAME skips one)."
        )
    positions[role] = index


def _matching(words: Sequence[str], pattern: str) -> list[int]:
    return [index for index, word in enumerate(words) if re.fullmatch(pattern, word)]


def _end_pairs(words: Sequence[str]) -> list[tuple[str, str, list[str]]]:
    """Each way to name the head and the tail that the header has, with that convention's names for the relation."""
    pairs = []
    for (head, tail), relations in KNOWN_HEADERS.items():
        suffixes = [suffix for suffix in END_SUFFIXES if head + suffix in words and tail + suffix in words]
        if "" in suffixes and head == "head":
            return [(head, tail, relations)]
        for suffix in [""] if "" in suffixes else suffixes:
            pairs.append((head + suffix, tail + suffix, [*relations, *(name + suffix for name in relations)]))
    # In "drug, relation, target, source" the source is where the fact came from.
    pairs = [pair for pair in pairs if pair[0] != "source" or words.index("source") < words.index("target")]
    if pairs:
        return pairs
    heads, tails = ({*MAYBE_ENDS[role], *_end_words(role)} & set(words) for role in ("head", "tail"))
    unknown = {word for word in words if not re.fullmatch(f"{RELATION}|{MAYBE_RELATION}|{NOT_AN_END}", word)}
    return [(head, tail, []) for head, tail in product(sorted(heads), sorted(tails)) if unknown <= {head, tail}]


def _end_words(role: str) -> list[str]:
    """The names that can only mean this end."""
    names = [head if role == "head" else tail for head, tail in KNOWN_HEADERS]
    return [name + suffix for name in names if name not in MAYBE_ENDS[role] for suffix in END_SUFFIXES]


def _could_be_relation(word: str, values: Sequence[str]) -> bool:
    filled = {value.strip().lower() for value in values} - {""}
    return bool(filled - EDGE_DIRECTIONS) and not (word == "label" and _are_truth_marks(values))


def _are_truth_marks(values: Sequence[str]) -> bool:
    """Whether most values are. Fractions count, so that a column of 0, 0.5 and 1 is refused rather than ignored."""
    filled = [value.strip() for value in values if value.strip()]
    others = [value for value in filled if not re.fullmatch(r"0?\.\d*[1-9]\d*", value)]
    return 2 * (len(others) - is_mark(others).sum()) < len(filled)


def _triple_candidates(words: list[str], given: dict[str, int], first_values: FirstValues) -> dict[str, list[int]]:
    """For each role that is not given, the columns that have an equal claim to it."""
    found: dict[str, list[int]] = {}

    def free(pattern: str) -> list[int]:
        return [index for index in _matching(words, pattern) if not any(index in taken for taken in found.values())]

    if given.keys() & {"head", "tail"}:
        found = {role: free("|".join(_end_words(role))) for role in ("head", "tail") if role not in given}
        own_names: list[str] = []
    else:
        pairs = _end_pairs(words)
        found["head"] = sorted({index for head, _, _ in pairs for index in _matching(words, head)})
        found["tail"] = sorted({index for _, tail, _ in pairs for index in _matching(words, tail)})
        own_names = pairs[0][2] if pairs else []
    if "relation" not in given:
        ranked = [free(pattern) for pattern in (*own_names, "relation", "predicate", RELATION, MAYBE_RELATION)]
        # Our own header needs no look at the values, which costs a Spark job, and a table without rows has none.
        is_ours = own_names[:1] == ["relation"] and ranked[0]
        if not is_ours and any(map(first_values, range(len(words)))):
            ranked = [
                [index for index in rank if _could_be_relation(words[index], first_values(index))] for rank in ranked
            ]
        found["relation"] = next(filter(None, ranked), [])
    for role, pattern in OPTIONAL.items():
        found[role] = free(role) or free(pattern)
    found["truth"] = free("truth") or [index for index in free(MAYBE_TRUTH) if _are_truth_marks(first_values(index))]
    return found


def _refuse_unknown_marks(name: str, values: Sequence[str], place: str) -> None:
    """A table's one extra column, if it holds two opposite marks, may say which rows are true."""
    if len(set(values)) == 2 and is_mark(values).all():
        raise InputError(
            f"{place} has the column {name!r} of {' and '.join(sorted(set(values)))}, which may mark rows as false; "
            f"call it truth or remove it, or set input.columns to truth={name} or to ignore={name}."
        )


def _check_id_spaces(header: Sequence[str], found: dict[str, list[int]], first_values: FirstValues, place: str) -> None:
    """In Neo4j, `:START_ID(Person)` 1 and `:END_ID(Place)` 1 are different nodes."""
    ends = found.get("head", []) + found.get("tail", [])
    spaces = {space for index in ends for space in re.findall(r"_ID\((.*)\)", header[index])}
    if len(spaces) == 2 and (shared := set(first_values(ends[0])) & set(first_values(ends[1]))):
        raise InputError(
            f"{place} has the id {min(shared)!r} in the two id spaces {' and '.join(sorted(spaces))}, "
            "which would become one entity; put the name of its space in front of each id or, if they are "
            "the same, remove the spaces from the header."
        )


def _attribute_candidates(words: list[str]) -> dict[str, list[int]]:
    """Of two columns, the one that is not the entity holds the values, whatever it is called."""
    found: dict[str, list[int]] = {}
    for role, patterns in ATTRIBUTE_COLUMNS.items():
        free = [word if not any(index in taken for taken in found.values()) else "" for index, word in enumerate(words)]
        found[role] = next(filter(None, (_matching(free, pattern) for pattern in patterns)), [])
        if len(words) == 2 and len(found["entity"]) == 1:
            return found | {"value": [1 - found["entity"][0]]}
    return found


def _label_candidates(header: Sequence[str]) -> dict[str, list[int]]:
    """`name` holds labels beside an id column, and else the names."""
    words = [plain_word(name) for name in header]
    sparql = [index for index, name in enumerate(header) if name and f"{name}Label" in header]  # ?item ?itemLabel
    ids = sparql or _matching(words, "id") or _matching(words, NAME_COLUMN)
    texts = "name|label" if ids else "label"
    labels = _matching(words, "|".join([texts, *(f"{words[index]}label" for index in sparql)]))
    labels = labels or _matching(words, "(entity|node|relation|display)name|title|text")
    return {"name": [] if _end_pairs(words) else ids or _matching(words, "name"), "label": labels}
