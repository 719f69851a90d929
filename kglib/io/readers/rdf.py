"""RDF, parsed by Oxigraph. Statements between resources are facts or axioms; literals are labels or values.

Lines in the canonical spelling, with plain web addresses, are valid by their outline and are cut in bulk. Turtle and
the other formats that do not go line by line are first written out as N-Triples.
"""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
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
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.statements import (
    AXIOM_COLUMNS,
    OWL,
    RDF,
    RDF_TYPE,
    RDFS,
    SHACL,
    STATEMENTS,
    XSD,
    Kind,
    on_one_line,
    statement_rows,
    tags_of,
    unescape,
    value_rows,
)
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
# OWL's sameAs and differentFrom link entities, and its annotations say nothing of what may be true.
AXIOM_PROPERTY = (
    rf"{RDFS}(domain|range|subClassOf|subPropertyOf)$|{RDF}(first|rest)$|{SHACL}"
    rf"|{OWL}(?!(sameAs|differentFrom|deprecated|versionInfo)$)"
    r"|http://rdf\.freebase\.com/ns/type\.property\.(schema|expected_type|unique)$"
)
AXIOM_TYPE = rf"{OWL}|{SHACL}|{RDFS}|{RDF}(Property|List)$"
TYPE_OF_EVERYTHING = rf"{OWL}(Thing|NamedIndividual)$|{RDFS}Resource$"

IRI_PART = r"(?:[\w.~!$&'()*+,;=:@/?\x{A0}-\x{D7FF}-]|%[[:xdigit:]]{2})*"
PLAIN_IRI = rf"<https?://[\w.-]+(?:/{IRI_PART})?(?:#{IRI_PART})?>"
PLAIN_FACT = rf"^{PLAIN_IRI} {PLAIN_IRI} {PLAIN_IRI}"
PLAIN_VALUE = rf'^{PLAIN_IRI} {PLAIN_IRI} "(?:[^"\\]|\\[tbnrf"\\])*"(?:@[a-z]{{2,3}}|\^\^{PLAIN_IRI})?'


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
    settings: InputSettings
    scope: str = ""
    """Appended to blank nodes' names, which mean something within one file only."""

    separator = " "
    schema = STATEMENTS
    preamble = 0

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """See `LineParser`."""
        plain, done = self._cut_plain_lines(block, np.flatnonzero(wanted))
        wanted[done] = False
        links, literals = map(pa.concat_tables, zip(plain, self._read_lines(block, wanted, tally), strict=True))
        facts, axioms = self._sort_links(links, tally)
        labels, values, literal_axioms = self._sort_literals(literals, tally)
        tally.kept.update(
            facts=len(facts), labels=len(labels), attributes=len(values), schema=len(axioms) + len(literal_axioms)
        )
        tally.note_first(facts, PARTS)
        if len(axioms) or len(literal_axioms):
            tally.declared.add(("axioms",))
        return pa.concat_tables([facts, labels, values, axioms, literal_axioms])

    def _cut_plain_lines(self, block: Block, lines: np.ndarray) -> tuple[list[pa.Table], np.ndarray]:
        """The plain statements between resources and those with a literal, and the indices of their lines."""
        end = rf"(?: {PLAIN_IRI})? \.$" if self.format == "nquads" else r" \.$"
        is_link = np.asarray(pc.match_substring_regex(block.lines(lines), PLAIN_FACT + end))
        links, others = lines[is_link], lines[~is_link]
        literals = others[np.asarray(pc.match_substring_regex(block.lines(others), PLAIN_VALUE + end))]

        def iris(lines: np.ndarray, part: int) -> pa.Array:
            fields = block.first_field[lines] + part
            return block.text(block.starts[fields] + 1, block.ends[fields] - 1)

        # A plain IRI holds no quote, so the last one on the line closes the literal.
        quotes = np.flatnonzero(block.bytes == ord('"')) if len(literals) else literals
        closing = quotes[np.searchsorted(quotes, block.line_ends[literals]) - 1]
        texts = unescape(block.text(block.starts[block.first_field[literals] + 2] + 1, closing))
        tags = tags_of(block.text(closing + 1, block.ends[np.searchsorted(block.ends, closing)]))
        tables = [
            statement_rows(Kind.FACT, iris(links, 0), iris(links, 1), iris(links, 2)),
            statement_rows(Kind.VALUE, iris(literals, 0), iris(literals, 1), texts, tags),
        ]
        return tables, np.concatenate([links, literals])

    def _read_lines(self, block: Block, wanted: np.ndarray, tally: Tally) -> list[pa.Table]:
        """The statements between resources and those with a literal, by the parser."""
        rows: dict[Kind, list[tuple[str, str, str, str | None]]] = {Kind.FACT: [], Kind.VALUE: []}
        for statement in read_statements(block, wanted, tally, quads=self.format == "nquads"):
            subject, predicate, value = self._name(statement.subject), statement.predicate.value, statement.object
            if isinstance(value, oxigraph.NamedNode | oxigraph.BlankNode):
                rows[Kind.FACT].append((subject, predicate, self._name(value), None))
            elif isinstance(value, oxigraph.Literal):
                tag = f"@{value.language}" if value.language else value.datatype.value.replace(f"{XSD}string", "")
                rows[Kind.VALUE].append((subject, predicate, on_one_line(value.value), tag))
            else:
                tally.dropped["triple term"] += 1
        return [
            statement_rows(kind, *(pa.array([row[part] for row in rows[kind]], pa.string()) for part in range(4)))
            for kind in rows
        ]

    def _sort_links(self, links: pa.Table, tally: Tally) -> tuple[pa.Table, pa.Table]:
        """The facts and the axioms."""
        if self.settings.axioms == "facts":
            return links, STATEMENTS.empty_table()
        is_axiom, typing = _matches(links["relation"], AXIOM_PROPERTY), _matches(links["relation"], f"{RDF_TYPE}$")
        says_nothing = np.zeros(len(links), np.bool_)
        if typing.any():
            types = links["tail"].filter(typing)
            says_nothing[typing] = _matches(types, TYPE_OF_EVERYTHING)
            is_axiom[typing] = _matches(types, AXIOM_TYPE) & ~says_nothing[typing]
        if not is_axiom.any() and not says_nothing.any():
            return links, STATEMENTS.empty_table()
        tally.dropped["declaration of an individual"] += int(says_nothing.sum())
        return links.filter(~is_axiom & ~says_nothing), _as_axioms(links.filter(is_axiom))

    def _sort_literals(self, literals: pa.Table, tally: Tally) -> tuple[pa.Table, pa.Table, pa.Table]:
        """The labels, the values and the axioms."""
        is_axiom = _matches(literals["relation"], AXIOM_PROPERTY) & (self.settings.axioms == "schema")
        is_label = np.asarray(pc.is_in(literals["relation"], pa.array(LABEL_PROPERTIES)))
        is_value, characters = ~is_axiom & ~is_label, self.settings.max_value_characters
        readable = _matches(literals["tag"], f"(?!@)|@{re.escape(self.settings.language.lower())}(-|$)")
        wanted = is_value & readable & (characters > 0)
        tally.dropped["label in another language"] += int((is_label & ~readable).sum())
        tally.dropped["literal"] += int((is_value & ~wanted).sum())
        labels, values = literals.filter(is_label & readable), literals.filter(wanted)
        heads, attributes, texts, tags = (values[name].combine_chunks() for name in AXIOM_COLUMNS)
        return (
            statement_rows(Kind.LABEL, labels["head"].combine_chunks(), tails=labels["tail"].combine_chunks()),
            value_rows(heads, attributes, texts, tags, characters),
            _as_axioms(literals.filter(is_axiom)),
        )

    def _name(self, node: object) -> str:
        return node.value if isinstance(node, oxigraph.NamedNode) else f"{node}{self.scope}"


def _matches(names: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which names begin with the pattern. There are few distinct ones."""
    found = [name for name in names.unique().to_pylist() if re.match(pattern, name)]
    if not found:
        return np.zeros(len(names), np.bool_)
    return np.array(pc.is_in(names, pa.array(found, pa.string())), np.bool_)


def _as_axioms(rows: pa.Table) -> pa.Table:
    return rows.set_column(0, "kind", [np.full(len(rows), Kind.AXIOM, np.int8)])
