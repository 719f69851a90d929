"""Turns a schema's statements into rules over one graph's names."""

from collections.abc import Collection, Iterable

from kglib.io.readers.axioms import Axiom
from kglib.schema.axioms import Axioms, Unused
from kglib.schema.owl import Ontology
from kglib.schema.rules import Schema
from kglib.schema.shacl import Shapes
from kglib.schema.vocabulary import Vocabulary


def translate(
    statements: Iterable[Axiom], vocabulary: Vocabulary, unread_domains: Collection[str] = ()
) -> tuple[Schema, list[Unused]]:
    """The schema, in which two axioms that say the same make one rule, and the axioms that it does not stand for."""
    axioms = Axioms(statements)
    ontology = Ontology(axioms, vocabulary, unread_domains)
    rules = list(dict.fromkeys([*ontology.rules(), *Shapes(axioms, vocabulary).rules()]))
    schema = Schema(rules, list(ontology.implications()), ontology.class_parents(), vocabulary.type_relation)
    return schema, axioms.unused()


def classes_without_members(schema: Schema, vocabulary: Vocabulary) -> list[str]:
    """Those that rules need and no entity has, which often means that the graph spells them otherwise."""
    inhabited = schema.superclasses(vocabulary.types)
    needs = [rule.focus for rule in schema.rules]
    needs += [rule.allowed for rule in schema.rules if rule.kind in ("type", "class")]
    return sorted({name for classes in needs if inhabited.isdisjoint(classes) for name in classes})
