"""Takes evidence apart into paths to draw. What does not read as a path is shown as it is."""

import re
from typing import NamedTuple

LONGEST_TEXT = 4000
MOVED = r"(?:raised|lowered|required|ruled out) by "
BETWEEN_REASONS = re.compile(rf"(?<=\)); |; (?={MOVED}|a likelier |claimed by )")
RULE = re.compile(rf"({MOVED}.*), given (.*)")
BETWEEN_FACTS = re.compile(r"(?<=\)) and ")
ARROW = re.compile(r" —(\S[^→←]*)→ | ←([^→←]+?)— ")
NOTE = re.compile(r" \(([^()]*)\)$")
LEAD = "like others: "


class Step(NamedTuple):
    relation: str
    backward: bool
    stop: str


class Reason(NamedTuple):
    lead: str
    start: str
    steps: list[Step]
    note: str


def reasons_of(evidence: str) -> list[Reason]:
    """Of paths that differ only in their arrows, as they do along a symmetric relation, the first is kept."""
    reasons, routes = [], set()
    for text in filter(None, BETWEEN_REASONS.split(evidence[:LONGEST_TEXT])):
        if rule := RULE.fullmatch(text):
            reasons.append(Reason("", rule[1], [], ""))
            reasons += [path_of(fact)._replace(lead="given") for fact in BETWEEN_FACTS.split(rule[2])]
            continue
        reason = Reason("", text, [], "") if re.match(MOVED, text) else path_of(text)
        route = reason.start, *(name for step in reason.steps for name in (step.relation, step.stop))
        if route not in routes:
            reasons.append(reason)
        routes.add(route)
    return reasons


def path_of(text: str) -> Reason:
    """
    >>> path_of("Tom ←knows— Ada (right 3 times in 4)")
    Reason(lead='', start='Tom', steps=[Step(relation='knows', backward=True, stop='Ada')], note='right 3 times in 4')
    """
    note = NOTE.search(text)
    chain = text[: note.start()] if note else text
    start, *rest = ARROW.split(chain.removeprefix(LEAD))
    if not rest:
        return Reason("", text, [], "")
    steps = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return Reason(
        LEAD if chain.startswith(LEAD) else "",
        start,
        [Step(forward or backward, forward is None, stop) for forward, backward, stop in steps],
        note[1] if note else "",
    )
