"""The first pass over a Freebase dump: sorts its lines into facts, names, types, schema and what is dropped.

Lines in the dump's own spelling are handled in bulk. Any other goes through the N-Triples parser and is respelt.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyoxigraph as oxigraph

from kglib.io.readers.blocks import Block, Tally
from kglib.io.readers.dump_lines import NAMESPACE, Fate, Lines, copy_with_slashes, sort_lines, words_for
from kglib.io.readers.ntriples import STATEMENTS, Kind, read_statements

KEPT = {Fate.FACT: "facts", Fate.LABEL: "labels", Fate.TYPED: "types", Fate.TWIN: "schema", Fate.MEDIATOR: "schema"}
DROPPED = {
    Fate.NAMED: "label in another language",
    Fate.LITERAL: "literal",
    Fate.NOT_ENTITIES: "not between two entities",
    Fate.BOOKKEEPING: "bookkeeping",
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


def _rows(kind: Kind, heads: pa.Array, relations: pa.Array | None = None, tails: pa.Array | None = None) -> pa.Table:
    absent = pa.nulls(len(heads), pa.string())
    others = [absent if column is None else column for column in (relations, tails)]
    return pa.table([np.full(len(heads), kind, np.int8), heads, *others], schema=STATEMENTS)


def _respell(statement: oxigraph.Quad) -> str:
    """The statement as a dump's line, with its literal unescaped."""
    value: object = statement.object
    if isinstance(value, oxigraph.Literal):
        value = f'"{" ".join(value.value.split())}"' + (f"@{value.language}" if value.language else "")
    return f"{statement.subject}\t{statement.predicate}\t{value}\t.\n"


@dataclass(frozen=True)
class FreebaseParser:
    language: str
    bookkeeping: tuple[str, ...]
    format = "freebase"
    separator = "\n"
    schema = STATEMENTS
    preamble = 0

    def parse(self, block: Block, wanted: np.ndarray, tally: Tally) -> pa.Table:
        lines = self._sort(block, respelt=False)
        lines.fate[~wanted] = Fate.ODD
        tables = self._take(block, lines, tally)
        if respelt := "".join(map(_respell, read_statements(block, wanted & (lines.fate == Fate.ODD), tally))):
            block = Block(respelt.encode())
            tables += self._take(block, self._sort(block, respelt=True), tally)
        return pa.concat_tables(tables)

    def _sort(self, block: Block, respelt: bool) -> Lines:
        lines = Lines._make(np.zeros((len(Lines._fields), len(block)), np.int64))
        lines.subject[:], lines.end[:] = block.line_starts, block.line_ends
        sort_lines(block.bytes, lines, words_for(self.language, self.bookkeeping), respelt)
        return lines

    def _take(self, block: Block, lines: Lines, tally: Tally) -> list[pa.Table]:
        """The rows of the lines that are not odd, which are entered in the tally."""
        value_ends = lines.end - len("\t.")

        def having(fate: Fate) -> np.ndarray:
            return np.flatnonzero(lines.fate == fate.value)

        def subjects(chosen: np.ndarray) -> pa.Array:
            return _ids(block, lines.subject[chosen], lines.predicate[chosen] - 1)

        def values(chosen: np.ndarray) -> pa.Array:
            return _ids(block, lines.value[chosen], value_ends[chosen])

        for line in having(Fate.MEDIATOR):
            ours = block.content.startswith(NAMESPACE.encode(), lines.subject[line])
            if not (ours and block.content.startswith(TRUE, lines.value[line])):
                lines.fate[line] = Fate.BOOKKEEPING
        tally.declared.update(("mediator", name) for name in subjects(having(Fate.MEDIATOR)).to_pylist())
        twins = [ends(having(Fate.TWIN)).to_pylist() for ends in (subjects, values)]
        tally.declared.update(("twin", *pair) for pair in zip(*twins, strict=True))

        counts = np.bincount(lines.fate, minlength=len(Fate)).tolist()
        for names, counter in ((KEPT, tally.kept), (DROPPED, tally.dropped)):
            for fate, name in names.items():
                counter[name] += counts[fate]

        facts, labelled, typed = having(Fate.FACT), having(Fate.LABEL), having(Fate.TYPED)
        relations = _ids(block, lines.predicate[facts], lines.value[facts] - 1)
        labels = block.text(lines.value[labelled] + 1, value_ends[labelled] - len(f'"@{self.language}'.encode()))
        return [
            _rows(Kind.FACT, subjects(facts), relations, values(facts)),
            _rows(Kind.LABEL, subjects(labelled), tails=labels),
            _rows(Kind.NAMED, subjects(having(Fate.NAMED)).unique()),
            _rows(Kind.TYPED, subjects(typed), tails=values(typed)),
        ]
