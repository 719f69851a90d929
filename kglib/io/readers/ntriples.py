"""N-Triples, parsed by Oxigraph. Statements between two resources are facts; of the literals, labels are kept.

Lines in the canonical spelling, with plain web addresses, are valid by their outline and are cut in bulk.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as oxigraph

from kglib.io.readers.blocks import Block, Tally

LABEL_PROPERTIES = {
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
}
STATEMENTS = pa.schema([("kind", pa.int8()), ("head", pa.string()), ("relation", pa.string()), ("tail", pa.string())])

IRI_PART = r"(?:[\w.~!$&'()*+,;=:@/?\x{A0}-\x{D7FF}-]|%[[:xdigit:]]{2})*"
PLAIN_IRI = rf"<https?://[\w.-]+(?:/{IRI_PART})?(?:#{IRI_PART})?>"
PLAIN_FACT = rf"^{PLAIN_IRI} {PLAIN_IRI} {PLAIN_IRI} \.$"
PLAIN_VALUE = rf'^{PLAIN_IRI} {PLAIN_IRI} "(?:[^"\\]|\\[tbnrf"\\])*"(?:@[a-z]{{2,3}}|\^\^{PLAIN_IRI})? \.$'


class Kind(IntEnum):
    """What a row of `STATEMENTS` says of its head."""

    FACT = 0
    LABEL = 1  # the tail is its label
    NAMED = 2  # it has a name in another language
    TYPED = 3  # the tail is one of its types


def read_statements(block: Block, wanted: np.ndarray, tally: Tally) -> Iterator[oxigraph.Quad]:
    """The statements on the wanted lines. The other wanted lines are entered in the tally."""
    lines = {}
    for index in np.flatnonzero(wanted).tolist():
        line = block.line(index)
        opening = line.lstrip(b" \t")[:1]
        if opening in (b"", b"#"):
            tally.dropped["comment" if opening else "blank"] += 1
        else:
            lines[index] = line
    try:
        together = list(oxigraph.parse(b"\n".join(lines.values()), oxigraph.RdfFormat.N_TRIPLES))
    except SyntaxError:
        together = []
    if len(together) == len(lines):
        yield from together
        return
    # After an error the parser may swallow the next line too, so each gets a parser of its own.
    for index, line in lines.items():
        try:
            [statement] = oxigraph.parse(line, oxigraph.RdfFormat.N_TRIPLES)
        except (SyntaxError, ValueError) as error:
            reason = re.sub(r"^Parser error .*?: ", "", getattr(error, "msg", "not one statement"))[:150]
            tally.reject(index + 1, f"it is not valid N-Triples ({reason}); correct or remove it", line)
        else:
            yield statement


@dataclass(frozen=True)
class NTriplesParser:
    language: str
    scope: str = ""
    """Appended to blank nodes' names, which mean something within one file only."""

    format = "ntriples"
    separator = " "
    schema = STATEMENTS
    preamble = 0

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        facts, done = self._cut_plain_lines(block, np.flatnonzero(wanted), tally)
        odd = wanted.copy()
        odd[done] = False
        return pa.concat_tables([facts, self._read_lines(block, odd, tally)])

    def _cut_plain_lines(self, block: Block, lines: np.ndarray, tally: Tally) -> tuple[pa.Table, np.ndarray]:
        """The plain facts, and the indices of their lines and of those with a plain literal that is no label."""
        is_fact = np.asarray(pc.match_substring_regex(block.lines(lines), PLAIN_FACT))
        facts, others = lines[is_fact], lines[~is_fact]
        values = others[np.asarray(pc.match_substring_regex(block.lines(others), PLAIN_VALUE))]

        def iris(fields: np.ndarray) -> pa.Array:
            return block.text(block.starts[fields] + 1, block.ends[fields] - 1)

        values = values[~np.asarray(pc.is_in(iris(block.first_field[values] + 1), pa.array(LABEL_PROPERTIES)))]
        tally.kept["facts"] += len(facts)
        tally.dropped["literal"] += len(values)
        columns = [iris(block.first_field[facts] + part) for part in range(3)]
        return pa.table([np.full(len(facts), Kind.FACT, np.int8), *columns], schema=STATEMENTS), np.r_[facts, values]

    def _read_lines(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        rows: list[tuple[int, str, str | None, str]] = []
        for statement in read_statements(block, wanted, tally):
            predicate, value = statement.predicate.value, statement.object
            if isinstance(value, oxigraph.NamedNode | oxigraph.BlankNode):
                rows.append((Kind.FACT, self._name(statement.subject), predicate, self._name(value)))
                tally.kept["facts"] += 1
            elif not isinstance(value, oxigraph.Literal):
                tally.dropped["triple term"] += 1
            elif predicate not in LABEL_PROPERTIES:
                tally.dropped["literal"] += 1
            elif value.language and not f"{value.language}-".startswith(f"{self.language.lower()}-"):
                tally.dropped["label in another language"] += 1
            else:
                rows.append((Kind.LABEL, self._name(statement.subject), None, value.value))
                tally.kept["labels"] += 1
        return pa.table(list(zip(*rows, strict=True)), schema=STATEMENTS) if rows else STATEMENTS.empty_table()

    def _name(self, node: object) -> str:
        return node.value if isinstance(node, oxigraph.NamedNode) else f"{node}{self.scope}"
