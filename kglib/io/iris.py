"""Spells facts as RDF statements, in the IRIs that their input had."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from pyoxigraph import NamedNode

from kglib.errors import SettingsError
from kglib.io.readers.summary import FREEBASE_IRIS

RDF_FORMATS = ("ntriples", "nquads", "turtle", "rdfxml")
FREEBASE = FREEBASE_IRIS["namespace"]
FREEBASE_PATH = r"(?:/[^/.\s]+)+"
FOLDED = re.compile(rf"(\^?{FREEBASE_PATH})\.(\^?{FREEBASE_PATH})")
# `HP:0001` and `concept:city` are IRIs by their syntax, but in a table nobody means them so.
MEANT_AS_IRI = re.compile(r"<(.+)>|((?:[a-z][a-z0-9+.-]*://|urn:|mailto:|tag:).+)", re.IGNORECASE)


@dataclass(frozen=True)
class Iris:
    """How one graph's names become IRIs. A statement is a line of N-Triples, which SPARQL takes as it is."""

    is_rdf: bool
    is_freebase: bool
    base: str | None
    reverses: Mapping[str, str] = field(default_factory=dict)  # of Freebase's master properties

    @classmethod
    def of(cls, read: Mapping[str, Any], base: str | None) -> Self:
        """From the summary of a graph's input. With Freebase's namespace as the base, a table has Freebase's ids."""
        reverses = {master: reverse for reverse, master in read.get("reverse_properties", {}).items()}
        return cls(read["format"] in RDF_FORMATS, read["format"] == "freebase" or base == FREEBASE, base, reverses)

    def statements(self, head: str, relation: str, tail: str) -> list[str]:
        """Those that state a fact. There are none if an end is a blank node, which no other file can refer to."""
        if self.is_rdf and (head.startswith("_:") or tail.startswith("_:")):
            return []
        if folded := self.folded(relation):
            return self._through_mediator(head, *folded, tail)
        return [self._statement(head, relation, tail)]

    def every_statement(self, head: str, relation: str, tail: str) -> list[str]:
        """All that a store may hold of a fact: Freebase states it under its reverse property too."""
        reverse = [self._statement(tail, self.reverses[relation], head)] if relation in self.reverses else []
        return self.statements(head, relation, tail) + reverse

    def folded(self, relation: str) -> tuple[str, str] | None:
        """The two properties of a relation that passes through one of Freebase's mediators."""
        found = FOLDED.fullmatch(relation) if self.is_freebase else None
        return (found[1], found[2]) if found else None

    def _through_mediator(self, head: str, inward: str, outward: str, tail: str) -> list[str]:
        """The new mediator is named after the fact, so loading the fact twice adds it once."""
        node = "/g/kglib" + hashlib.sha256("\n".join([head, inward, outward, tail]).encode()).hexdigest()[:20]
        edges = [(head, inward, node), (node, outward, tail)]
        facts = [(end, name[1:], start) if name[0] == "^" else (start, name, end) for start, name, end in edges]
        # A property's path begins with that of its type, by which the mediator is known and folded again.
        types = [(node, "/type/object/type", name.rpartition("/")[0]) for start, name, _ in facts if start == node]
        return [self._statement(*fact) for fact in facts + types[:1]]

    def _statement(self, head: str, relation: str, tail: str) -> str:
        return f"{self._term(head)} {self._term(relation)} {self._term(tail)} ."

    def _term(self, name: str) -> str:
        if iri := self._own_iri(name):
            try:
                return str(NamedNode(iri))
            except ValueError:
                pass  # it only looks like one
        if self.base is None:
            raise SettingsError(
                f"The name {name[:100]!r} is no IRI; say what goes in front of such names, "
                "as in --set output.base_iri=https://example.org/graph/."
            )
        return f"<{self.base}{quote(name, safe='')}>"

    def _own_iri(self, name: str) -> str | None:
        if self.is_freebase and re.fullmatch(FREEBASE_PATH, name):
            return FREEBASE + name[1:].replace("/", ".")
        if self.is_rdf:
            return name.replace(" ", "\u00a0")  # an IRI has no space, so the reader made this one of a no-break space
        found = MEANT_AS_IRI.fullmatch(name)
        return found and (found[1] or found[2])
