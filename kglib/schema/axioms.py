"""A schema's statements, with a record of which have been used, so that all the others can be listed."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from kglib.io.readers.axioms import Axiom
from kglib.io.readers.statements import OWL, RDF, RDF_TYPE, RDFS, SHACL, XSD
from kglib.io.readers.summary import FREEBASE_IRIS

PREFIXES = {RDF: "rdf:", RDFS: "rdfs:", OWL: "owl:", SHACL: "sh:", XSD: "xsd:"}
UNSUPPORTED = "not supported"
NO_RELATION = "about no relation or attribute of the graph"
# These constrain nothing.
DECLARATIONS = {
    *("rdf:Property", "rdf:List", "rdfs:Class", "rdfs:Property", "rdfs:Datatype", "sh:NodeShape", "sh:PropertyShape"),
    *("owl:Class", "owl:Ontology", "owl:ObjectProperty", "owl:DatatypeProperty", "owl:AnnotationProperty"),
    *("owl:versionIRI", "owl:priorVersion", "sh:PropertyGroup"),
    *("sh:name", "sh:description", "sh:message", "sh:order", "sh:group", "sh:severity"),
}


class Unused(NamedTuple):
    """An axiom that no rule stands for."""

    term: str  # its predicate, or the class that it declares
    reason: str
    subject: str
    value: str


class Axioms:
    """Statements whose W3C terms are written with the usual prefixes, as in `rdfs:range`."""

    def __init__(self, statements: Iterable[Axiom]) -> None:
        self.all = sorted({Axiom._make(map(_prefixed, statement)) for statement in statements})
        self._by_predicate: dict[str, list[Axiom]] = defaultdict(list)
        self._by_subject: dict[str, list[Axiom]] = defaultdict(list)
        for axiom in self.all:
            self._by_predicate[axiom.predicate].append(axiom)
            self._by_subject[axiom.subject].append(axiom)
        self._reasons: dict[Axiom, str | None] = {}  # None for one that is used

    def with_term(self, *terms: str) -> Iterator[Axiom]:
        """Those that have one of the terms as their predicate, or declare their subject to be one."""
        for term in terms:
            yield from self._by_predicate.get(term, ())
            yield from (axiom for axiom in self._by_predicate.get("rdf:type", ()) if axiom.value == term)

    def about(self, subject: str, *predicates: str) -> list[Axiom]:
        """A subject's statements with these predicates."""
        return [axiom for axiom in self._by_subject.get(subject, ()) if axiom.predicate in predicates]

    def members(self, node: str) -> list[str]:
        """The items of an RDF list, whose own statements count as used."""
        items: dict[str, str] = {}
        while node not in items and len(cell := self.about(node, "rdf:first", "rdf:rest")) == 2:
            self.use(*cell)
            items[node], node = cell[0].value, cell[1].value
        return list(items.values())

    def use(self, *axioms: Axiom) -> None:
        """Record that these have been taken into account."""
        self._reasons.update(dict.fromkeys(axioms))

    def skip(self, reason: str, *axioms: Axiom) -> None:
        """Record why these have not, unless they serve elsewhere."""
        for axiom in axioms:
            self._reasons.setdefault(axiom, reason)

    def unused(self) -> list[Unused]:
        """All that were not used, but for mere declarations."""
        for axiom in self.all:
            if axiom.predicate != "rdf:rest":
                self.members(axiom.value)  # a list is part of the axiom that names it
        found = []
        for axiom in self.all:
            term = axiom.value if axiom.predicate == "rdf:type" else axiom.predicate
            if (reason := self._reasons.get(axiom, UNSUPPORTED)) and term not in DECLARATIONS:
                found.append(Unused(term, reason, self._named(axiom.subject), axiom.value))
        return sorted(found)

    def _named(self, subject: str) -> str:
        """A blank node is best known by the property that it speaks of."""
        properties = self.about(subject, "sh:path", "owl:onProperty") if is_blank(subject) else []
        return properties[0].value if properties else subject


def _prefixed(term: str) -> str:
    namespace, mark, name = term.partition("#")
    if prefix := PREFIXES.get(namespace + mark):
        return prefix + name
    freebase = FREEBASE_IRIS["namespace"]
    return "/" + term.removeprefix(freebase).replace(".", "/") if term.startswith(freebase) else term


def is_blank(term: str) -> bool:
    """Whether it is a blank node."""
    return term.startswith("_:")


def is_built_in(term: str) -> bool:
    """Whether it belongs to RDF, RDFS, OWL, SHACL or XML Schema."""
    return term.startswith(tuple(PREFIXES.values()))


def local_name(term: str) -> str:
    """The last part of an IRI. Other names stay as they are."""
    is_iri = "://" in term or term.startswith("urn:")
    return (unquote(re.split(r"[/#:]", term)[-1]) or term) if is_iri else term


def spellings(term: str) -> tuple[str, ...]:
    """The names under which a graph may have a term of the schema, the most exact first."""
    # A relative IRI, as in </film/genre> or <born_in>, has been resolved against file:///.
    relative = unquote(term.removeprefix("file://"))
    return term, relative, relative.removeprefix("/"), local_name(term)


class Names:
    """Finds the graph's name for a term of the schema. Tables seldom spell IRIs out, so their last part will do."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = {_prefixed(name): name for name in names}
        by_last_part = defaultdict(list)
        for name in names:
            if "://" not in name:
                by_last_part[name.rpartition(":")[2]].append(name)
        self._by_last_part = {part: found[0] for part, found in by_last_part.items() if len(found) == 1}

    def __call__(self, term: str) -> str:
        """The term itself, if the graph has no name for it."""
        for spelling in spellings(term):
            if spelling in self._names:
                return self._names[spelling]
        return self._by_last_part.get(local_name(term), term)


def is_type_assertion(statement: Axiom) -> bool:
    """Whether it gives an individual a type, as ontologies do for fixed lists of values."""
    return statement.predicate == RDF_TYPE and not is_built_in(_prefixed(statement.value))
