"""The first pass over a Freebase dump: sorts its lines into facts, names, values, types, schema and what is dropped.

Lines in the dump's own spelling are handled in bulk. Any other goes through the N-Triples parser and is respelt.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as oxigraph

from kglib.columns import PARTS
from kglib.io.readers.blocks import Block
from kglib.io.readers.dump_lines import NAMESPACE, LineKind, Lines, classify_lines, copy_with_slashes, words_for
from kglib.io.readers.rdf import read_statements
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.statements import (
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

KEPT = {
    LineKind.FACT: "facts",
    LineKind.LABEL: "labels",
    LineKind.VALUE: "attributes",
    LineKind.TYPED: "types",
    LineKind.AXIOM: "schema",
    LineKind.REVERSE: "schema",
    LineKind.ID: "schema",
    LineKind.MEDIATOR: "schema",
}
DROPPED = {
    LineKind.NAMED: "label in another language",
    LineKind.LITERAL: "literal",
    LineKind.NOT_ENTITIES: "not between two entities",
    LineKind.BOOKKEEPING: "bookkeeping",
}
TRUE = (b'"true"', f"{NAMESPACE}type.boolean.true>".encode())


def _ids(block: Block, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """Freebase's own spelling of terms in its namespace: /m/06rf7, /people/person/nationality."""
    starts = starts + len(NAMESPACE) - 1
    offsets = np.zeros(len(starts) + 1, np.int32)
    np.cumsum(ends - len(">") - starts, out=offsets[1:])
    characters = np.empty(offsets[-1], np.uint8)
    copy_with_slashes(block.bytes, starts, offsets, characters)
    return pa.Array.from_buffers(pa.string(), len(starts), [None, pa.py_buffer(offsets), pa.py_buffer(characters)])


def _respell(statement: oxigraph.Quad) -> str:
    """The statement as a dump's line, with its literal unescaped."""
    value: object = statement.object
    if isinstance(value, oxigraph.Literal):
        suffix = f"@{value.language}" if value.language else f"^^{value.datatype}"
        value = f'"{on_one_line(value.value)}"' + suffix.replace(f"^^<{XSD}string>", "")
    return f"{statement.subject}\t{statement.predicate}\t{value}\t.\n"


def _axioms(block: Block, lines: np.ndarray) -> pa.Table:
    """There are a few for each property, so they are cut one by one."""
    rows = []
    for index in lines.tolist():
        terms = block.line(index).decode().removesuffix("\t.").split("\t", 2)
        rows.append([*map(_plain_term, terms), "" if terms[2].startswith('"') else None])
    return statement_rows(Kind.AXIOM, *(pa.array([row[part] for row in rows], pa.string()) for part in range(4)))


def _plain_term(term: str) -> str:
    if term.startswith(NAMESPACE):
        return "/" + term[len(NAMESPACE) : -1].replace(".", "/")
    return term[1 : term.rindex('"')] if term.startswith('"') else term.strip("<>")


@dataclass(frozen=True)
class FreebaseParser:
    """Gives rows of `STATEMENTS`, and declares the reverse properties and the mediator types."""

    settings: InputSettings
    format = "freebase"
    separator = "\n"
    schema = STATEMENTS
    preamble = 0

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        """See `LineParser`."""
        lines = self._classify(block, respelt=False)
        lines.kind[~wanted] = LineKind.IRREGULAR
        tables = self._take(block, lines, tally, respelt=False)
        if respelt := "".join(
            map(_respell, read_statements(block, wanted & (lines.kind == LineKind.IRREGULAR), tally))
        ):
            block = Block(respelt.encode())
            tables += self._take(block, self._classify(block, respelt=True), tally, respelt=True)
        return pa.concat_tables(tables)

    def _classify(self, block: Block, respelt: bool) -> Lines:
        lines = Lines._make(np.zeros((len(Lines._fields), len(block)), np.int64))
        lines.subject[:], lines.end[:] = block.line_starts, block.line_ends
        classify_lines(
            block.bytes, lines, words_for(self.settings.language, self.settings.bookkeeping_domains), respelt
        )
        if self.settings.axioms == "facts":  # facts link two topics, which no axiom does
            lines.kind[lines.kind == LineKind.AXIOM] = LineKind.BOOKKEEPING
        if not self.settings.max_value_characters:
            lines.kind[lines.kind == LineKind.VALUE] = LineKind.LITERAL
        return lines

    def _take(self, block: Block, lines: Lines, tally: Tally, respelt: bool) -> list[pa.Table]:
        """The rows of the lines that are not irregular, which are entered in the tally."""
        value_ends = lines.end - len("\t.")

        def having(kind: LineKind) -> np.ndarray:
            return np.flatnonzero(lines.kind == kind.value)

        def subjects(chosen: np.ndarray) -> pa.Array:
            return _ids(block, lines.subject[chosen], lines.predicate[chosen] - 1)

        def values(chosen: np.ndarray) -> pa.Array:
            return _ids(block, lines.value[chosen], value_ends[chosen])

        for line in having(LineKind.MEDIATOR):
            ours = block.content.startswith(NAMESPACE.encode(), lines.subject[line])
            if not (ours and block.content.startswith(TRUE, lines.value[line])):
                lines.kind[line] = LineKind.BOOKKEEPING
        tally.declared.update(("mediator", name) for name in subjects(having(LineKind.MEDIATOR)).to_pylist())
        masters, reverses = subjects(having(LineKind.REVERSE)), values(having(LineKind.REVERSE))
        tally.declared.update(
            ("reverse", *pair) for pair in zip(masters.to_pylist(), reverses.to_pylist(), strict=True)
        )

        if len(having(LineKind.AXIOM)):
            tally.declared.add(("axioms",))

        counts = np.bincount(lines.kind, minlength=len(LineKind)).tolist()
        for names, counter in ((KEPT, tally.kept), (DROPPED, tally.dropped)):
            for kind, name in names.items():
                counter[name] += counts[kind]

        facts, labelled, typed = having(LineKind.FACT), having(LineKind.LABEL), having(LineKind.TYPED)
        relations = _ids(block, lines.predicate[facts], lines.value[facts] - 1)
        suffix = f'"@{self.settings.language}'.encode()
        labels = block.text(lines.value[labelled] + 1, value_ends[labelled] - len(suffix))
        valued = having(LineKind.VALUE)
        attributes = _ids(block, lines.predicate[valued], lines.value[valued] - 1)
        texts = block.text(lines.value[valued] + 1, lines.closing[valued])
        texts = texts if respelt else unescape(texts)
        tags = tags_of(block.text(lines.closing[valued] + 1, value_ends[valued]))
        identified = having(LineKind.ID)
        paths = pc.replace_substring_regex(block.text(lines.value[identified] + 1, value_ends[identified]), '".*', "")
        fact_rows = statement_rows(Kind.FACT, subjects(facts), relations, values(facts))
        tally.note_first(fact_rows, PARTS)
        return [
            fact_rows,
            statement_rows(Kind.ID, subjects(identified), tails=paths),
            statement_rows(Kind.LABEL, subjects(labelled), tails=labels),
            statement_rows(Kind.NAMED, subjects(having(LineKind.NAMED)).unique()),
            statement_rows(Kind.TYPED, subjects(typed), tails=values(typed)),
            value_rows(subjects(valued), attributes, texts, tags, self.settings.max_value_characters),
            _axioms(block, having(LineKind.AXIOM)),
        ]
