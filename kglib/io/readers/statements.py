"""The rows that the RDF and Freebase parsers give: facts, labels, values, types and axioms, told apart by kind."""

import re
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglib.io.readers.names import clean_labels, clean_names, text_bytes

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
SHACL = "http://www.w3.org/ns/shacl#"
XSD = "http://www.w3.org/2001/XMLSchema#"
RDF_TYPE = f"{RDF}type"

# A literal's `tag` is `@` and its language, its datatype, or empty. It is null if the tail is no literal.
STATEMENTS = pa.schema({"kind": pa.int8(), **dict.fromkeys(["head", "relation", "tail", "tag"], pa.string())})
AXIOM_COLUMNS = ["head", "relation", "tail", "tag"]
ESCAPE = re.compile(r"\\(?:u([0-9A-Fa-f]{4})|U(000[0-9A-Fa-f]{5})|(['bfr]))")
HALF_A_PAIR = re.compile("[\ud800-\udfff]")


class Kind(IntEnum):
    """What a row of `STATEMENTS` says of its head."""

    FACT = 0
    LABEL = 1  # the tail is its label
    NAMED = 2  # it has a name in another language
    TYPED = 3  # the tail is one of its types
    ID = 4  # the tail is its path in Freebase, such as /film/performance
    VALUE = 5  # the relation is an attribute, and the tail its value
    AXIOM = 6  # the row is part of the schema


def statement_rows(
    kind: Kind,
    heads: pa.Array,
    relations: pa.Array | None = None,
    tails: pa.Array | None = None,
    tags: pa.Array | None = None,
) -> pa.Table:
    """Rows of `STATEMENTS` of one kind, with clean names. Values, which can be long, stay as they are."""
    absent = pa.nulls(len(heads), pa.string())
    relations, tails, tags = (absent if column is None else column for column in (relations, tails, tags))
    if kind != Kind.VALUE:
        tails = clean_labels(tails) if kind == Kind.LABEL else clean_names(tails)
    columns = [np.full(len(heads), kind, np.int8), clean_names(heads), clean_names(relations), tails, tags]
    return pa.table(columns, schema=STATEMENTS)


def value_rows(heads: pa.Array, attributes: pa.Array, texts: pa.Array, tags: pa.Array, characters: int) -> pa.Table:
    """Rows of values, each cut to so many characters."""
    if (pc.max(pc.binary_length(texts)).as_py() or 0) > characters:
        texts = pc.utf8_slice_codeunits(texts, 0, characters)
    return statement_rows(Kind.VALUE, heads, attributes, texts, tags)


def tags_of(suffixes: pa.Array) -> pa.Array:
    """The tags of literals, from what follows their closing quotes in N-Triples."""
    encoded = suffixes.dictionary_encode()
    tags = [
        suffix.lower() if suffix.startswith("@") else suffix[len("^^<") : -1].replace(f"{XSD}string", "")
        for suffix in encoded.dictionary.to_pylist()
    ]
    return pa.array(tags, pa.string()).take(encoded.indices)


def on_one_line(text: str) -> str:
    """A literal as `unescape` gives it."""
    return re.sub("[\b\t\n\f\r]", " ", text)


def unescape(texts: pa.Array) -> pa.Array:
    """Literals without N-Triples' escapes. An escaped tab or line break becomes a space."""
    if not (text_bytes(texts) == ord("\\")).any():
        return texts
    # The usual escapes are replaced in bulk. An escaped backslash goes first, so that it begins no other escape.
    for escape, text in ((r"\\", r"\u005C"), (r"\"", '"'), (r"\n", " "), (r"\t", " ")):
        texts = pc.replace_substring(texts, escape, text)
    rest = pc.match_substring(texts, "\\")
    unescaped = [HALF_A_PAIR.sub("\ufffd", ESCAPE.sub(_character, text)) for text in texts.filter(rest).to_pylist()]
    return pc.replace_with_mask(texts, rest, pa.array(unescaped, pa.string()))


def _character(escape: re.Match[str]) -> str:
    if escape[3]:
        return "'" if escape[3] == "'" else " "
    return on_one_line(chr(int(escape[1] or escape[2], 16)))
