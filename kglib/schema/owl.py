"""Rules from the axioms of RDFS, OWL and Freebase. What holds of a property holds of all facts that entail its own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import permutations

from kglib.io.readers.axioms import Axiom
from kglib.io.readers.folding import MACHINE_IDS
from kglib.schema.axioms import NO_RELATION, Axioms, is_blank, is_built_in, local_name
from kglib.schema.rules import Implication, Rule, Step, reachable
from kglib.schema.vocabulary import Vocabulary

DOMAINS = ("/type/property/schema", "rdfs:domain")
RANGES = ("/type/property/expected_type", "rdfs:range")
UNIQUE = "/type/property/unique"
TRUE = ("true", "1", "/type/boolean/true")
EVERYTHING = ("owl:Thing", "rdfs:Resource")


class Ontology:
    """Reads axioms, and marks those that it uses."""

    def __init__(self, axioms: Axioms, vocabulary: Vocabulary, unread_domains: Collection[str]) -> None:
        """Freebase's types in `unread_domains` are not read, so no entity can be held to them."""
        self._axioms, self._vocabulary = axioms, vocabulary
        self._unread = (*(f"/{domain}/" for domain in unread_domains), *MACHINE_IDS)
        self._entailed_by: dict[Step, dict[Step, str]] = defaultdict(dict)  # directly, with the axiom's title
        self._read_property_hierarchy()

    def class_parents(self) -> dict[str, list[str]]:
        """The direct superclasses of each class."""
        axioms, parents = self._axioms, defaultdict(set)
        for axiom in axioms.with_term("rdfs:subClassOf", "owl:equivalentClass", "owl:unionOf", "owl:intersectionOf"):
            axioms.use(axiom)
            is_list = axiom.predicate in ("owl:unionOf", "owl:intersectionOf")
            for term in axioms.members(axiom.value) if is_list else [axiom.value]:
                own, other = self._vocabulary.class_name(axiom.subject), self._vocabulary.class_name(term)
                if axiom.predicate != "owl:unionOf":
                    parents[own].add(other)
                if axiom.predicate in ("owl:unionOf", "owl:equivalentClass"):
                    parents[other].add(own)
        return {name: sorted(above) for name, above in parents.items()}

    def rules(self) -> list[Rule]:
        """All constraints on relations and attributes that the graph has."""
        return [*self._types(), *self._counts(), *self._directions(), *self._exclusions(), *self._disjoint_classes()]

    def implications(self) -> Iterator[Implication]:
        """Between relations that the graph has."""
        for relation in sorted(self._vocabulary.relations):
            step = Step(relation)
            titles = {
                premise: title
                for direct, title in self._entailed_by.get(step, {}).items()
                for premise in self._steps(direct)
                if premise != step and premise.relation in self._vocabulary.relations
            }
            titles |= {premise: self._entailed_by[step][premise] for premise in titles.keys() & self._direct(step)}
            yield from (Implication(title, (premise,), relation) for premise, title in sorted(titles.items()))
        for axiom in self._axioms.with_term("owl:TransitiveProperty"):
            step = self._vocabulary.step(axiom.subject)
            same = {other.relation for other in self._steps(step) if step in self._entailing(other)}
            self._axioms.skip(NO_RELATION, axiom)
            for relation in sorted(same & self._vocabulary.relations):
                self._axioms.use(axiom)
                yield Implication(title_of(axiom), (Step(relation), Step(relation)), relation)

    def _read_property_hierarchy(self) -> None:
        terms = "rdfs:subPropertyOf", "owl:equivalentProperty", "owl:inverseOf", "owl:SymmetricProperty"
        for axiom in self._axioms.with_term(*terms):
            self._axioms.use(axiom)
            own = self._vocabulary.step(axiom.subject)
            other = own if axiom.predicate == "rdf:type" else self._vocabulary.step(axiom.value)
            if axiom.predicate in ("rdf:type", "owl:inverseOf"):
                other = other.reversed()
            pairs = [(own, other)] if axiom.predicate == "rdfs:subPropertyOf" else [(own, other), (other, own)]
            for premise, conclusion in pairs:
                self._entailed_by[conclusion][premise] = title_of(axiom)
                self._entailed_by[conclusion.reversed()][premise.reversed()] = title_of(axiom)

    def _direct(self, step: Step) -> Collection[Step]:
        return self._entailed_by.get(step, ())

    def _entailing(self, step: Step) -> set[Step]:
        return reachable([step], self._entailed_by)

    def _steps(self, step: Step) -> tuple[Step, ...]:
        """The graph's steps whose facts are facts of this one."""
        return tuple(sorted(other for other in self._entailing(step) if other.relation in self._vocabulary.properties))

    def _kept(self, axiom: Axiom, rules: Iterable[Rule]) -> Iterator[Rule]:
        """Those of an axiom's rules that have anything to check."""
        self._axioms.skip(NO_RELATION, axiom)
        for rule in rules:
            if rule.steps and (rule.others or rule.kind != "exclusion"):
                self._axioms.use(axiom)
                yield rule

    def _types(self) -> Iterator[Rule]:
        ending_with = defaultdict(list)
        for folded, (_, last) in self._vocabulary.folded.items():
            ending_with[last].append(folded)
        for axiom in self._axioms.with_term(*DOMAINS, *RANGES):
            step = self._vocabulary.step(axiom.subject)._replace(backward=axiom.predicate in DOMAINS)
            through = sorted(found for other in self._entailing(step) for found in ending_with.get(other, ()))
            steps, terms = (*self._steps(step), *through), self._union(axiom.value)
            if not steps:
                self._axioms.skip(NO_RELATION, axiom)
            elif any(term in EVERYTHING for term in terms):
                self._axioms.use(axiom)
            elif any(is_built_in(term) or term.startswith(self._unread) for term in terms):
                self._axioms.skip("a datatype, or a class whose members are not read", axiom)
            elif terms and not any(map(is_blank, terms)):
                title = title_of(axiom._replace(value=" or ".join(map(local_name, terms))))
                classes = tuple(sorted(map(self._vocabulary.class_name, terms)))
                yield from self._kept(axiom, [Rule("type", title, steps, classes)])

    def _union(self, term: str) -> list[str]:
        unions = self._axioms.about(term, "owl:unionOf") if is_blank(term) else []
        return self._axioms.members(unions[0].value) if unions else [term]

    def _counts(self) -> Iterator[Rule]:
        single: dict[Step, Axiom] = {}
        for axiom in self._axioms.with_term(UNIQUE, "owl:FunctionalProperty", "owl:InverseFunctionalProperty"):
            if axiom.predicate == UNIQUE and axiom.value not in TRUE:
                self._axioms.use(axiom)
                continue
            backward = axiom.value == "owl:InverseFunctionalProperty"
            step = self._vocabulary.step(axiom.subject)._replace(backward=backward)
            for other in self._entailing(step):
                single.setdefault(other, axiom)
            yield from self._kept(axiom, [Rule("max_count", title_of(axiom), self._steps(step))])
        for folded, (first, last) in self._vocabulary.folded.items():
            if first in single and last in single:
                self._axioms.use(single[first], single[last])
                yield Rule("max_count", f"{title_of(single[first])}, and {title_of(single[last])}", (folded,))

    def _directions(self) -> Iterator[Rule]:
        declared = self._axioms.with_term("owl:TransitiveProperty")
        transitive = {self._vocabulary.step(axiom.subject).relation: axiom for axiom in declared}
        for axiom in self._axioms.with_term("owl:IrreflexiveProperty", "owl:AsymmetricProperty"):
            step, title = self._vocabulary.step(axiom.subject), title_of(axiom)
            if axiom.value == "owl:IrreflexiveProperty":
                rules = [Rule("irreflexive", title, self._steps(step))]
            else:
                rules = [Rule("exclusion", title, self._steps(step), others=self._steps(step.reversed()))]
            # A cycle of a transitive property entails a loop.
            for other in sorted(self._entailing(step)):
                if other.relation in transitive:
                    acyclic = Rule("acyclic", f"{title}, and transitive", self._steps(other))
                    rules += self._kept(transitive[other.relation], [acyclic])
            yield from self._kept(axiom, rules)

    def _exclusions(self) -> Iterator[Rule]:
        for axiom, title, terms in self._disjoint("owl:propertyDisjointWith", "owl:AllDisjointProperties"):
            pairs = permutations([self._steps(self._vocabulary.step(term)) for term in terms], 2)
            yield from self._kept(axiom, (Rule("exclusion", title, one, others=other) for one, other in pairs))

    def _disjoint_classes(self) -> Iterator[Rule]:
        relation = self._vocabulary.type_relation
        for axiom, title, terms in self._disjoint("owl:disjointWith", "owl:AllDisjointClasses"):
            if relation is None:
                self._axioms.skip("about types, and no facts of the graph give any", axiom)
            else:
                classes = tuple(sorted(set(map(self._vocabulary.class_name, terms))))
                yield from self._kept(axiom, [Rule("disjoint", title, (Step(relation),), classes)])

    def _disjoint(self, of_two: str, of_many: str) -> Iterator[tuple[Axiom, str, list[str]]]:
        """Each axiom with its title and its terms."""
        for axiom in self._axioms.with_term(of_two):
            yield axiom, title_of(axiom), [axiom.subject, axiom.value]
        for axiom in self._axioms.with_term(of_many):
            for listing in self._axioms.about(axiom.subject, "owl:members"):
                self._axioms.use(listing)
                terms = self._axioms.members(listing.value)
                names = [*map(local_name, terms[:3]), *(["…"] if len(terms) > 3 else [])]
                yield axiom, f"{of_many} ({', '.join(names)})", terms


def title_of(axiom: Axiom) -> str:
    """As in `born_in rdfs:range City`, or `born_in a owl:FunctionalProperty`."""
    predicate = "a" if axiom.predicate == "rdf:type" else axiom.predicate.removeprefix("/type/property/")
    return f"{local_name(axiom.subject)} {predicate} {local_name(axiom.value)}"
