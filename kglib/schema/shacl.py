"""Rules from SHACL shapes. A shape speaks of its own property only, and an entity with no type is of no class."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kglib.io.readers.axioms import Axiom
from kglib.schema.axioms import NO_RELATION, Axioms, is_blank, is_built_in, local_name
from kglib.schema.owl import TRUE
from kglib.schema.rules import Rule, Step
from kglib.schema.vocabulary import Vocabulary

CONSTRAINTS = ("sh:class", "sh:or", "sh:nodeKind", "sh:maxCount")
NODE_KINDS = ("IRI", "BlankNode", "Literal")
BY_PROPERTY = {"sh:targetSubjectsOf": False, "sh:targetObjectsOf": True}  # whether the step from the focus is backward
NO_TARGET = "in a shape whose target or path is not supported"


class Target(NamedTuple):
    """A shape's focus nodes: the members of a class, or the sources of a step."""

    axiom: Axiom
    shape: str
    focus_class: str | None = None
    step: Step | None = None


class Shapes:
    """Reads shapes, and marks the statements that it uses."""

    def __init__(self, axioms: Axioms, vocabulary: Vocabulary) -> None:
        self._axioms, self._vocabulary = axioms, vocabulary

    def rules(self) -> list[Rule]:
        """All constraints on relations and attributes that the graph has."""
        axioms = self._axioms
        rules: list[Rule] = []
        for target in self._targets():
            axioms.use(target.axiom)
            links = axioms.about(target.shape, "sh:property")
            axioms.use(*links)
            for shape in (target.shape, *(link.value for link in links)):
                switches = [*axioms.about(target.shape, "sh:deactivated"), *axioms.about(shape, "sh:deactivated")]
                axioms.use(*switches)
                if any(switch.value in TRUE for switch in switches):
                    axioms.skip("in a deactivated shape", *axioms.about(shape, *CONSTRAINTS))
                elif shape == target.shape or not axioms.about(target.shape, "sh:path"):
                    rules += self._rules_of(shape, target)
        for axiom in axioms.with_term(*CONSTRAINTS):
            axioms.skip(NO_TARGET, axiom)
        axioms.use(*axioms.with_term("sh:path", "sh:property"))  # their constraints are listed in their place
        return rules

    def _targets(self) -> Iterator[Target]:
        axioms, class_name = self._axioms, self._vocabulary.class_name
        for axiom in axioms.with_term("sh:targetClass"):
            yield Target(axiom, axiom.subject, focus_class=class_name(axiom.value))
        for axiom in axioms.with_term("rdfs:Class", "owl:Class"):  # a shape that is a class targets its members
            if {found.value for found in axioms.about(axiom.subject, "rdf:type")} & {
                "sh:NodeShape",
                "sh:PropertyShape",
            }:
                yield Target(axiom, axiom.subject, focus_class=class_name(axiom.subject))
        for axiom in axioms.with_term(*BY_PROPERTY):
            step = self._vocabulary.step(axiom.value)._replace(backward=BY_PROPERTY[axiom.predicate])
            yield Target(axiom, axiom.subject, step=step)

    def _rules_of(self, shape: str, target: Target) -> Iterator[Rule]:
        axioms = self._axioms
        if paths := axioms.about(shape, "sh:path"):
            step = self._path(paths[0].value)
            if step is None or target.step not in (None, step):
                return
            subject = "^" * step.backward + local_name(step.relation)
        elif target.step:  # the constraint is on the focus node itself, to which the reversed step leads
            step = target.step.reversed()
            subject = f"{'subjects' if step.backward else 'objects'} of {local_name(step.relation)}"
        else:
            return
        focus = (target.focus_class,) if target.focus_class else ()
        for axiom in axioms.about(shape, *CONSTRAINTS):
            if step.relation not in self._vocabulary.properties:
                axioms.skip(NO_RELATION, axiom)
            elif (rule := self._constraint(axiom, step)) and (paths or rule.kind != "max_count"):
                axioms.use(axiom)
                owner = f"{local_name(focus[0])}: " if focus else ""
                yield replace(rule, title=f"{owner}{subject} {rule.title}", focus=focus)
            else:
                axioms.skip("not supported with this value", axiom)

    def _path(self, term: str) -> Step | None:
        """A property or its inverse."""
        if not is_blank(term):
            return self._vocabulary.step(term)
        inverses = [axiom for axiom in self._axioms.about(term, "sh:inversePath") if not is_blank(axiom.value)]
        self._axioms.use(*inverses)
        return self._vocabulary.step(inverses[0].value).reversed() if inverses else None

    def _constraint(self, axiom: Axiom, step: Step) -> Rule | None:
        title = f"{axiom.predicate} {axiom.value}"
        if axiom.predicate == "sh:maxCount":
            return Rule("max_count", title, (step,), limit=int(axiom.value)) if axiom.value.isdecimal() else None
        if axiom.predicate == "sh:nodeKind":
            kinds = tuple(axiom.value.removeprefix("sh:").split("Or"))
            return Rule("node_kind", title, (step,), kinds) if set(kinds) <= set(NODE_KINDS) else None
        classes = [axiom] if axiom.predicate == "sh:class" else self._alternatives(axiom.value)
        if not classes or any(is_built_in(found.value) for found in classes):
            return None
        self._axioms.use(*classes)
        title = "sh:class " + " or ".join(local_name(found.value) for found in classes)
        return Rule("class", title, (step,), tuple(sorted(self._vocabulary.class_name(c.value) for c in classes)))

    def _alternatives(self, node: str) -> list[Axiom]:
        """The classes of an `sh:or`, if each of its shapes names one class of the same node."""
        shapes = [self._axioms.about(shape, "sh:class", "sh:path") for shape in self._axioms.members(node)]
        plain = all([axiom.predicate for axiom in shape] == ["sh:class"] for shape in shapes)
        return [shape[0] for shape in shapes] if plain else []
