import tempfile
from pathlib import Path

import pytest

from kglib.io.readers.axioms import Axiom, read_axioms
from kglib.io.readers.settings import InputSettings
from kglib.schema.entity_types import type_relation
from kglib.schema.translation import translate
from kglib.schema.vocabulary import Vocabulary

PREFIXES = """@prefix : <http://e/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""


@pytest.fixture(scope="session")
def turtle(tmp_path_factory):
    """Writes statements to a new file, after the usual prefixes."""
    folder = tmp_path_factory.mktemp("turtle")

    def write(text):
        path = Path(tempfile.mkdtemp(dir=folder), "schema.ttl")
        path.write_text(PREFIXES + text)
        return path

    return write


@pytest.fixture
def translated(turtle):
    """The schema and the unused axioms of some Turtle, for a graph of these triples."""

    def run(text, triples, attributes=()):
        relations = sorted({relation for _, relation, _ in triples})
        typing = type_relation(relations, InputSettings())
        vocabulary = Vocabulary(relations, attributes, {tail for _, own, tail in triples if own == typing}, typing)
        statements = [Axiom(**row) for row in read_axioms(None, turtle(text), InputSettings()).to_pylist()]
        return translate(statements, vocabulary, InputSettings().bookkeeping_domains)

    return run
