"""What the joint stage learns at training time, and its stored form. It is keyed on names, so it outlives the graph."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any, Literal, NamedTuple

from kglib.errors import RunError
from kglib.graph.wording import chain_text
from kglib.kgipsl.clauses import Clause, Kind
from kglib.psl import rules as language
from kglib.psl.rules import Atom, Comparison, Variable, quote
from kglib.ranking.stored import StoredModel
from kglib.schema.rules import Step

PROGRAM, PROGRAM_TEXT = "joint.json", "program.psl"
FORMAT = 2  # 1 also held thresholds for predictions, which `predict.precision` has replaced
PREAMBLE = """\
// Fact is a stored fact, at its confidence, or a candidate, whose value is inferred.
// A candidate keeps near the probability that the path model gives it. Below 10% this weight falls, down to 0.05.
1.0: Fact(H, R, T) = Prior(H, R, T) ^2

// Mined rules. Their variables are distinct. Accepted facts obey each functional and exclusion rule, even at weight 0.
// The others say that the right side is at least so many times as likely as the conjunction on the left. They are
// grounded on the sampled facts, where the left side holds a candidate: the priors already count what is stored.
"""


class MinedRule(NamedTuple):
    """A rule found in the graph, which held `hits` times in `total`."""

    kind: Literal["path", "inverse", "symmetric", "functional", "exclusion"]
    subject: Step  # what it concludes, limits or forbids, from X to Y
    body: tuple[Step, ...]  # from X to Y
    hits: int
    total: int
    strength: float = 1.0  # the conclusion is at least this many times as likely as the body
    weight: float = 1.0

    @property
    def is_constraint(self) -> bool:
        """Whether it forbids facts, as against concluding them."""
        return self.kind in ("functional", "exclusion")

    def clause(self) -> Clause:
        """As it is grounded."""
        stops = [Variable(name) for name in ("X", *"ABCDE"[: max(len(self.body) - 1, 0)], "Y")]
        subject, conclusion = _atom(self.subject, stops[0], stops[-1]), _chain([stops[0], stops[-1]], [self.subject])
        if self.kind == "functional":
            parts = [(1.0, _atom(self.subject, stops[0], Variable("Y", summed=True)))]
            return Clause(Kind.CONSTRAINT, f"the mined rule of one Y at most in {conclusion}", parts, -1.0, self.weight)
        body = [(self.strength, _atom(step, stops[at], stops[at + 1])) for at, step in enumerate(self.body)]
        distinct = tuple(language.Literal(Comparison("!=", pair)) for pair in combinations(stops, 2))
        premise = f"the mined rule {_chain(stops, self.body)}"
        if self.kind == "exclusion":
            title, parts = f"{premise} ⇒ not {conclusion}", [*body, (1.0, subject)]
            return Clause(Kind.CONSTRAINT, title, parts, -float(len(body)), self.weight, conditions=distinct)
        title, parts, constant = f"{premise} ⇒ {conclusion}", [*body, (-1.0, subject)], self.strength * (1 - len(body))
        return Clause(Kind.IMPLICATION, title, parts, constant, self.weight, conditions=distinct)

    def text(self) -> str:
        """In PSL."""
        *body, last = map(_fact_text, self.clause().atoms)
        if self.kind == "functional":
            rule = f"{last} <= 1"
        elif self.kind == "exclusion":
            rule = f"{' & '.join(body)} -> !{last}"
        else:
            conjunction = f"({' + '.join(body)} - {len(body) - 1})" if len(body) > 1 else body[0]
            rule = f"{self.strength} * {conjunction} <= {last}"
        return f"{self.weight}: {rule} ^2  // {self.kind}: holds {self.hits} times in {self.total}"


def _atom(step: Step, start: Variable, end: Variable) -> Atom:
    return Atom(step.relation, (end, start) if step.backward else (start, end))


def _chain(stops: Sequence[Variable], steps: Sequence[Step]) -> str:
    return chain_text([stop.name for stop in stops], [s.relation for s in steps], [s.backward for s in steps])


def _fact_text(atom: Atom) -> str:
    head, tail = (f"+{end.name}" if end.summed else end.name for end in atom.arguments if isinstance(end, Variable))
    return f"Fact({head}, {quote(atom.predicate)}, {tail})"


@dataclass(frozen=True)
class Thresholds:
    """The least probability at which a given triple is `plausible`."""

    usual: float = 0.5
    by_relation: dict[str, float] = field(default_factory=dict)

    def of(self, relation: str) -> float:
        """That of one relation."""
        return self.by_relation.get(relation, self.usual)


@dataclass(frozen=True)
class Program:
    """The joint stage's part of a model."""

    rules: list[MinedRule] = field(default_factory=list)
    verdicts: Thresholds = field(default_factory=Thresholds)
    missing_share: float | None = None  # of the calibration under which `verdicts` was learned
    belief: list[float] | None = None  # weights for `belief.log_ratios_by_score`, where there is no error detector
    own_weights: dict[str, float] = field(default_factory=dict)  # learned for the user's rules, by their titles

    def text(self, own_rules: str) -> str:
        """The program as a .psl file."""
        own = f"\n// Your own rules.\n{own_rules.strip()}\n" if own_rules.strip() else ""
        learned = "".join(f"// Learned weight of {title}: {weight}\n" for title, weight in self.own_weights.items())
        return PREAMBLE + "".join(f"{rule.text()}\n" for rule in self.rules) + own + learned

    def to_json(self) -> dict[str, Any]:
        """The content of `joint.json`."""
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Program":
        """From any format so far."""
        rules = [
            MinedRule(kind, Step(*subject), tuple(Step(*step) for step in body), *numbers)
            for kind, subject, body, *numbers in stored["rules"]
        ]
        if stored["format"] == 1:  # a constraint then kept its weight without having shown a gain
            rules = [rule._replace(weight=0.0) if rule.is_constraint else rule for rule in rules]
        verdicts = Thresholds(**stored["verdicts"])
        return cls(rules, verdicts, stored["missing_share"], stored["belief"], stored.get("own_weights", {}))


def read_program(model: StoredModel) -> Program:
    """Empty for a model that was trained with the stage off."""
    file = model.folder / PROGRAM
    if not file.exists():
        return Program()
    stored = file.read_json()
    if stored["format"] > FORMAT:
        raise RunError(f"{file} has format {stored['format']}, from a later kglib; upgrade kglib.")
    return Program.from_json(stored)
