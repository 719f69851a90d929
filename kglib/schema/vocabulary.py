"""The names that a graph has for a schema's rules to speak of."""

import re
from collections.abc import Collection

from kglib.schema.axioms import Names
from kglib.schema.rules import Step

FOLDED = re.compile(r"(\^?)(/[^.]+)\.(\^?)(/[^.]+)")  # two Freebase properties, through a mediator


class Vocabulary:
    """A graph's relations, attributes and types."""

    def __init__(
        self, relations: Collection[str], attributes: Collection[str], types: Collection[str], type_relation: str | None
    ) -> None:
        self.relations, self.properties = set(relations), {*relations, *attributes}
        self.types, self.type_relation = set(types), type_relation
        self.folded: dict[Step, tuple[Step, Step]] = {}  # each direction of a folded relation, with its two parts
        for name in relations:
            if parts := FOLDED.fullmatch(name):
                first, second = Step(parts[2], bool(parts[1])), Step(parts[4], bool(parts[3]))
                self.folded[Step(name)] = first, second
                self.folded[Step(name, backward=True)] = second.reversed(), first.reversed()
        self._property_names, self.class_name = Names(self.properties), Names(self.types)

    def step(self, term: str) -> Step:
        """A property of the schema, under the graph's name if it has one."""
        return Step(self.type_relation if term == "rdf:type" and self.type_relation else self._property_names(term))
