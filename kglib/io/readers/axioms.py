"""Reads the statements of a schema, which the driver holds: from files of its own, or from among a dump's lines."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as oxigraph

from kglib.columns import PARTS
from kglib.errors import InputError, LimitError
from kglib.io.locations import Location
from kglib.io.readers.files import find_files
from kglib.io.readers.local import TABLE, read_rows
from kglib.io.readers.rdf import BASE_IRI
from kglib.io.readers.rows import SCHEMA
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.statements import OWL, RDF_TYPE, Kind
from kglib.io.readers.summary import ReadSummary

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MOST_SCHEMA_BYTES = 2**28


class Axiom(NamedTuple):
    """A statement of a schema. A literal is only its text."""

    subject: str
    predicate: str
    value: str


AXIOMS = pa.schema(dict.fromkeys(Axiom._fields, pa.string()))


def read_axioms(spark: SparkSession | None, source: Any, settings: InputSettings) -> pa.Table:
    """Rows of `AXIOMS`: all statements of some RDF files but their labels and comments. Such rows stay as they are."""
    if isinstance(source, pa.Table) and source.schema == AXIOMS:
        return source
    if not isinstance(source, str | os.PathLike | Location) or str(source).startswith(TABLE):
        raise InputError("A schema cannot be a table; give the path of a Turtle, RDF/XML or N-Triples file.")
    files = find_files(spark, source)
    if sum(file.text_size for file in files) > MOST_SCHEMA_BYTES:
        raise LimitError(
            f"{source} is over {MOST_SCHEMA_BYTES >> 20} MiB, the limit for a schema; "
            "give only the axioms here, and the entities' types among the triples."
        )
    summary = ReadSummary(str(source), SCHEMA, settings.without_layout().model_copy(update={"axioms": "schema"}))
    axioms = as_axioms(read_rows(files, summary), summary)
    # The dump may hold axioms too, and its blank nodes of the same names are other ones.
    return pa.table([pc.replace_substring_regex(terms, "^_:", "_:schema-") for terms in axioms.columns], schema=AXIOMS)


def parse_axioms(turtle: str) -> list[Axiom]:
    """The statements of a text that is known to be valid."""
    quads = oxigraph.parse(turtle, oxigraph.RdfFormat.TURTLE, base_iri=BASE_IRI)
    terms = ((quad.subject, quad.predicate, quad.object) for quad in quads)
    named = oxigraph.NamedNode | oxigraph.Literal
    return [Axiom(*(term.value if isinstance(term, named) else str(term) for term in triple)) for triple in terms]


def as_axioms(statements: pa.Table, summary: ReadSummary) -> pa.Table:
    """Rows of `AXIOMS`. Freebase states some on machine ids, which its `Kind.ID` rows turn into paths."""

    def rows_of(*kinds: Kind) -> list[tuple[str, ...]]:
        rows = statements.filter(pc.is_in(statements["kind"], pa.array(map(int, kinds), pa.int8())))
        return list(zip(*(rows[part].to_pylist() for part in PARTS), strict=True))

    paths = {name: path for name, _, path in sorted(rows_of(Kind.ID))}
    rows = rows_of(Kind.AXIOM, Kind.FACT)
    rows += [(entity, RDF_TYPE, name) for entity, _, name in rows_of(Kind.TYPED)]
    rows += [(master, f"{OWL}inverseOf", reverse) for master, reverse in summary.declared("reverse")]
    return pa.table([[paths.get(row[part], row[part]) for row in rows] for part in range(3)], schema=AXIOMS)
