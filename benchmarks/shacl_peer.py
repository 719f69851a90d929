"""pySHACL's verdict on some facts, to compare kglib's with."""

from collections.abc import Iterable

import pyshacl
from rdflib import RDF, SH, BNode, Graph, URIRef

Violation = tuple[str, ...]


def reported(facts: Iterable[tuple[str, str, str]], shapes: str, namespace: str) -> set[Violation]:
    """`("fact", head, relation, tail)` for a wrong value, and `("count", entity, relation, end)` for too many.

    A name stands for the IRI `namespace + name`, `type` for rdf:type, and `_:name` for a blank node. The class
    hierarchy may be among the shapes.
    """

    def node(name: str) -> URIRef | BNode:
        return BNode(name[2:]) if name.startswith("_:") else URIRef(namespace + name)

    def name(term: object) -> str:
        return f"_:{term}" if isinstance(term, BNode) else str(term).removeprefix(namespace)

    data, shape_graph = Graph(), Graph().parse(data=shapes, format="turtle")
    for head, relation, tail in facts:
        data.add((node(head), RDF.type if relation == "type" else node(relation), node(tail)))
    for axiom in shape_graph.triples((None, URIRef("http://www.w3.org/2000/01/rdf-schema#subClassOf"), None)):
        data.add(axiom)
    _, report, _ = pyshacl.validate(data, shacl_graph=shape_graph, inplace=True)
    found: set[Violation] = set()
    for result in report.objects(None, SH.result):
        focus, path, value = (report.value(result, part) for part in (SH.focusNode, SH.resultPath, SH.value))
        inverse = report.value(path, SH.inversePath)
        relation = name(inverse or path)
        if value is None:
            found.add(("count", name(focus), relation, "tail" if inverse else "head"))
        else:
            head, tail = (value, focus) if inverse else (focus, value)
            found.add(("fact", name(head), relation, name(tail)))
    return found
