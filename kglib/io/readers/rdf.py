"""RDF, parsed by Oxigraph. Statements between two resources are facts; of the literals, labels are kept.

Lines in the canonical spelling, with plain web addresses, are valid by their outline and are cut in bulk. Turtle and
the other formats that do not go line by line are first written out as N-Triples.
"""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import IO
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as oxigraph

from kglib.columns import PARTS
from kglib.errors import InputError
from kglib.io.readers.blocks import Block
from kglib.io.readers.names import clean_labels, clean_names
from kglib.io.readers.tally import Tally

DOCUMENT_FORMATS = {
    "turtle": oxigraph.RdfFormat.TRIG,  # Turtle with named graphs
    "rdfxml": oxigraph.RdfFormat.RDF_XML,
}
BASE_IRI = "file:///"  # for relative IRIs: the file's own address would change the names when it moves
STATEMENTS_PER_BLOCK = 2**15
RANDOM_BLANK_NODE = re.compile(rb"(?m)(?:^|(?<=> ))_:[0-9a-f]{24,32}(?= )")
LABEL_PROPERTIES = {
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
}
STATEMENTS = pa.schema([("kind", pa.int8()), ("head", pa.string()), ("relation", pa.string()), ("tail", pa.string())])

IRI_PART = r"(?:[\w.~!$&'()*+,;=:@/?\x{A0}-\x{D7FF}-]|%[[:xdigit:]]{2})*"
PLAIN_IRI = rf"<https?://[\w.-]+(?:/{IRI_PART})?(?:#{IRI_PART})?>"
PLAIN_FACT = rf"^{PLAIN_IRI} {PLAIN_IRI} {PLAIN_IRI}"
PLAIN_VALUE = rf'^{PLAIN_IRI} {PLAIN_IRI} "(?:[^"\\]|\\[tbnrf"\\])*"(?:@[a-z]{{2,3}}|\^\^{PLAIN_IRI})?'


class Kind(IntEnum):
    """What a row of `STATEMENTS` says of its head."""

    FACT = 0
    LABEL = 1  # the tail is its label
    NAMED = 2  # it has a name in another language
    TYPED = 3  # the tail is one of its types
    ID = 4  # the tail is its path in Freebase, such as /film/performance


def statement_rows(
    kind: Kind, heads: pa.Array, relations: pa.Array | None = None, tails: pa.Array | None = None
) -> pa.Table:
    """Rows of `STATEMENTS` of one kind, with clean names."""
    absent = pa.nulls(len(heads), pa.string())
    relations, tails = (absent if column is None else column for column in (relations, tails))
    tails = clean_labels(tails) if kind == Kind.LABEL else clean_names(tails)
    columns = [np.full(len(heads), kind, np.int8), clean_names(heads), clean_names(relations), tails]
    return pa.table(columns, schema=STATEMENTS)


class _Document(io.BytesIO):
    """A stream for Oxigraph, which stumbles over a byte-order mark, and takes XML that was cut off for whole."""

    def __init__(self, stream: IO[bytes], format: str) -> None:
        self._stream, self._at_start = stream, True
        self._xml = expat.ParserCreate() if format == "rdfxml" else None

    def read(self, size: int | None = -1) -> bytes:
        content = self._stream.read(size or -1)
        if self._at_start:
            content, self._at_start = content.removeprefix(codecs.BOM_UTF8), False
        if self._xml:
            self._xml.Parse(content, not content)
            self._xml = self._xml if content else None
        return content


def document_blocks(stream: IO[bytes], format: str, file: str) -> Iterator[bytes]:
    """A document's statements as blocks of N-Triples lines."""
    # Oxigraph gives a random id to a blank node that has none. Numbers are the same each time that the file is read.
    numbers: dict[bytes, int] = {}

    def numbered(node: re.Match[bytes]) -> bytes:
        return b"_:anonymous%d" % numbers.setdefault(node[0], len(numbers) + 1)

    try:
        quads = oxigraph.parse(_Document(stream, format), DOCUMENT_FORMATS[format], base_iri=BASE_IRI)
        triples = (quad.triple for quad in quads)
        while lines := oxigraph.serialize(islice(triples, STATEMENTS_PER_BLOCK), None, oxigraph.RdfFormat.N_TRIPLES):
            yield RANDOM_BLANK_NODE.sub(numbered, lines) if b"_:" in lines else lines
    except (SyntaxError, expat.ExpatError) as error:
        place = f"{file} line {error.lineno}" if error.lineno else file
        raise InputError(f"{place} is not valid {format} ({_reason(error)}); correct it, or copy it again.") from None


def _reason(error: Exception) -> str:
    reason = "not one statement" if isinstance(error, ValueError) else getattr(error, "msg", str(error))
    return re.sub(r"^Parser error .*?: ", "", reason)[:150]


def read_statements(block: Block, wanted: np.ndarray, tally: Tally, quads: bool = False) -> Iterator[oxigraph.Quad]:
    """The statements on the wanted lines. The other wanted lines are entered in the tally."""
    syntax, lines = oxigraph.RdfFormat.N_QUADS if quads else oxigraph.RdfFormat.N_TRIPLES, {}
    for index in np.flatnonzero(wanted).tolist():
        line = block.line(index)
        opening = line.lstrip(b" \t")[:1]
        if opening in (b"", b"#"):
            tally.dropped["comment" if opening else "blank"] += 1
        else:
            lines[index] = line
    try:
        together = list(oxigraph.parse(b"\n".join(lines.values()), syntax))
    except SyntaxError:
        together = []
    if len(together) == len(lines):
        yield from together
        return
    # After an error the parser may swallow the next line too, so each gets a parser of its own.
    for index, line in lines.items():
        try:
            [statement] = oxigraph.parse(line, syntax)
        except (SyntaxError, ValueError) as error:
            tally.reject(index + 1, f"it is not valid {syntax.name} ({_reason(error)}); correct or remove it", line)
        else:
            yield statement


@dataclass(frozen=True)
class RdfParser:
    """N-Triples and N-Quads, whose graph names are left out."""

    format: str
    language: str
    scope: str = ""
    """Appended to blank nodes' names, which mean something within one file only."""

    separator = " "
    schema = STATEMENTS
    preamble = 0

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """See `LineParser`."""
        plain_facts, done = self._cut_plain_lines(block, np.flatnonzero(wanted), tally)
        wanted[done] = False
        other_facts, labels = self._read_lines(block, wanted, tally)
        facts = pa.concat_tables([plain_facts, other_facts])
        tally.kept.update(facts=len(facts), labels=len(labels))
        tally.note_first(facts, PARTS)
        return pa.concat_tables([facts, labels])

    def _cut_plain_lines(self, block: Block, lines: np.ndarray, tally: Tally) -> tuple[pa.Table, np.ndarray]:
        """The plain facts, and the indices of their lines and of those with a plain literal that is no label."""
        end = rf"(?: {PLAIN_IRI})? \.$" if self.format == "nquads" else r" \.$"
        is_fact = np.asarray(pc.match_substring_regex(block.lines(lines), PLAIN_FACT + end))
        facts, others = lines[is_fact], lines[~is_fact]
        values = others[np.asarray(pc.match_substring_regex(block.lines(others), PLAIN_VALUE + end))]

        def iris(fields: np.ndarray) -> pa.Array:
            return block.text(block.starts[fields] + 1, block.ends[fields] - 1)

        values = values[~np.asarray(pc.is_in(iris(block.first_field[values] + 1), pa.array(LABEL_PROPERTIES)))]
        tally.dropped["literal"] += len(values)
        parts = [iris(block.first_field[facts] + part) for part in range(3)]
        return statement_rows(Kind.FACT, *parts), np.concatenate([facts, values])

    def _read_lines(self, block: Block, wanted: np.ndarray, tally: Tally) -> list[pa.Table]:
        """The facts and the labels of the lines, by the parser."""
        rows: dict[Kind, list[tuple[str, str | None, str]]] = {Kind.FACT: [], Kind.LABEL: []}
        for statement in read_statements(block, wanted, tally, quads=self.format == "nquads"):
            predicate, value = statement.predicate.value, statement.object
            if isinstance(value, oxigraph.NamedNode | oxigraph.BlankNode):
                rows[Kind.FACT].append((self._name(statement.subject), predicate, self._name(value)))
            elif not isinstance(value, oxigraph.Literal):
                tally.dropped["triple term"] += 1
            elif predicate not in LABEL_PROPERTIES:
                tally.dropped["literal"] += 1
            elif value.language and not f"{value.language}-".startswith(f"{self.language.lower()}-"):
                tally.dropped["label in another language"] += 1
            else:
                rows[Kind.LABEL].append((self._name(statement.subject), None, value.value))
        return [
            statement_rows(kind, *(pa.array([row[part] for row in rows[kind]], pa.string()) for part in range(3)))
            for kind in rows
        ]

    def _name(self, node: object) -> str:
        return node.value if isinstance(node, oxigraph.NamedNode) else f"{node}{self.scope}"
