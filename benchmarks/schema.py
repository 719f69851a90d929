"""Plants violations of a schema in a typed graph, and compares the audit with pySHACL.

    python -m benchmarks.schema data/codex-s work

The folder holds train.tsv.gz and entity_types.tsv.gz. The schema gives each end of a relation the class that it has
in nine facts of ten, and makes a relation functional if nine heads in ten have one tail; facts that break it are
removed. A few entities lose their types. The graph is then read as a table with SHACL, as a table with OWL, and as a
Freebase dump that holds its own schema.
"""

import json
import random
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import click
import pandas as pd

from benchmarks.dump_writer import Fact, dump_entity, dump_fact, dump_line, dump_lines, dump_relation, read_rows
from benchmarks.shacl_peer import Violation, reported
from kglib import Completer, Model
from kglib.spark.session import start_session

NAMESPACE = "http://example.org/"
PREFIXES = f"""@prefix : <{NAMESPACE}> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix sh: <http://www.w3.org/ns/shacl#> .
"""
USUAL, PLANTED, UNTYPED = 0.9, 0.01, 0.005
HEAD, TAIL = 0, 2
PARTS = ["head", "relation", "tail"]


class Case(NamedTuple):
    facts: list[Fact]  # with the planted ones
    types: list[Fact]
    classes: dict[tuple[str, int], str]  # by relation and end
    functional: set[str]
    planted: dict[Fact, str]


def make_case(folder: Path, draw: random.Random) -> Case:
    types, by_relation = defaultdict(set), defaultdict(list)
    for entity, name in read_rows(folder / "entity_types.tsv.gz"):
        types[entity].add(name)
    for head, relation, tail in read_rows(folder / "train.tsv.gz"):
        by_relation[relation].append((head, relation, tail))
    classes, functional, clean = {}, set(), []
    for relation, facts in sorted(by_relation.items()):
        for end in (HEAD, TAIL):
            [(name, count)] = Counter(name for fact in facts for name in sorted(types[fact[end]])).most_common(1)
            if count >= USUAL * len(facts):
                classes[relation, end] = name
                facts = [fact for fact in facts if name in types[fact[end]]]
        one_each, counts = {fact[HEAD]: fact for fact in facts}, Counter(fact[HEAD] for fact in facts)
        if list(counts.values()).count(1) >= USUAL * len(counts):
            functional.add(relation)
            facts = list(one_each.values())
        clean += facts
    entities = sorted({fact[end] for fact in clean for end in (HEAD, TAIL)})
    untyped = set(draw.sample(entities, round(UNTYPED * len(entities))))
    typed = [entity for entity in entities if entity not in untyped]
    single = [fact for fact in clean if fact[1] in functional]
    planted, stored = {}, set(clean)
    while len(planted) < PLANTED * len(clean):
        kind = draw.choice(["domain", "range", "second value"])
        if kind == "second value":
            head, relation, _ = draw.choice(single)
            fact = head, relation, draw.choice([other for other in single if other[1] == relation])[TAIL]
        else:
            end, true, entity = HEAD if kind == "domain" else TAIL, draw.choice(clean), draw.choice(typed)
            if (true[1], end) not in classes or classes[true[1], end] in types[entity]:
                continue
            fact = (entity, *true[1:]) if end == HEAD else (*true[:2], entity)
        if fact not in stored:
            planted[fact] = kind
    type_facts = [(entity, "type", name) for entity in typed for name in sorted(types[entity])]
    return Case([*clean, *planted], type_facts, classes, functional, planted)


def shapes(case: Case, untyped_pass: bool) -> str:
    """With `untyped_pass`, these say what `ontology` does."""
    lines = []
    for (relation, end), name in case.classes.items():
        target, path = ("Subjects", f":{relation}") if end == TAIL else ("Objects", f"[ sh:inversePath :{relation} ]")
        rule = f"sh:class :{name}"
        if untyped_pass:
            rule = f"sh:or ([ {rule} ] [ sh:path rdf:type ; sh:maxCount 0 ])"
        lines.append(f"[] sh:target{target}Of :{relation} ; sh:property [ sh:path {path} ; {rule} ] .")
    for relation in sorted(case.functional):
        lines.append(f"[] sh:targetSubjectsOf :{relation} ; sh:property [ sh:path :{relation} ; sh:maxCount 1 ] .")
    return PREFIXES + "\n".join(lines)


def ontology(case: Case) -> str:
    words = {HEAD: "domain", TAIL: "range"}
    lines = [f":{relation} rdfs:{words[end]} :{name} ." for (relation, end), name in case.classes.items()]
    return PREFIXES + "\n".join([*lines, *(f":{name} a owl:FunctionalProperty ." for name in sorted(case.functional))])


def dump(case: Case) -> str:
    """As in the real dump, the schema stands on machine ids, and some relations go through mediators."""
    lines = dump_lines(case.facts)
    lines += [dump_line(dump_entity(entity), "/type/object/type", f"/data/{name}") for entity, _, name in case.types]
    for (relation, end), name in case.classes.items():
        steps, path = dump_relation(relation).split("."), f"/data/{name}"
        step, term = (steps[0], "schema") if end == HEAD else (steps[-1], "expected_type")
        lines.append(dump_line(dump_entity(step), f"/type/property/{term}", dump_entity(path)))
        lines.append(dump_line(dump_entity(path), "/type/object/id", f'"{path}"'))
    for relation in case.functional:
        steps = dump_relation(relation).split(".")
        lines += [dump_line(dump_entity(step), "/type/property/unique", '"true"') for step in steps]
    return "".join(sorted(set(lines)))


def compare(run: Path, case: Case, peer_shapes: str, budget: int, in_dump: bool) -> dict[str, object]:
    plain = {}
    for fact in case.facts if in_dump else []:
        plain |= dict(zip(dump_fact(fact), fact, strict=True))

    def facts_of(rows: pd.DataFrame) -> list[Fact]:
        return [tuple(plain.get(name, name) for name in row) for row in rows[PARTS].itertuples(index=False)]

    model = Model.open(run, settings={"predict.budget": 2 * budget})
    audit, predictions = model.audit(budget=budget).to_pandas(), model.predict().to_pandas()
    listed = audit[audit.violation.notna()]
    blamed = facts_of(listed)
    ours: set[Violation] = set()
    for fact, titles in zip(blamed, listed.violation, strict=True):
        for title in titles.split("; "):
            is_count = any(word in title for word in ("maxCount", "Functional", "unique"))
            ours.add(("count", *fact[:2], "head") if is_count else ("fact", *fact))
    theirs = reported([*case.facts, *case.types], peer_shapes, NAMESPACE)
    accepted = facts_of(predictions[predictions.accepted])
    repaired = {*case.facts, *case.types} - set(blamed)
    found = Counter(kind for fact, kind in case.planted.items() if fact in blamed)
    return {
        "facts": len(case.facts),
        "pyshacl_reports": len(theirs),
        "only_pyshacl": len(theirs - ours),
        "only_kglib": len(ours - theirs),
        "rows_with_a_violation": len(listed),
        "they_come_first": bool(audit.violation[: len(listed)].notna().all()),
        "planted_blamed": {kind: f"{found[kind]} of {count}" for kind, count in Counter(case.planted.values()).items()},
        "predictions_refused": int(predictions.violation.notna().sum()),
        "predictions_accepted": len(accepted),
        "types_accepted": sum(fact[1] == "type" for fact in accepted),
        "pyshacl_reports_after_repair_and_loading": len(reported([*repaired, *accepted], peer_shapes, NAMESPACE)),
    }


@click.command(help=__doc__)
@click.argument("graph", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--budget", default=1000, show_default=True, help="Facts audited beside the violations; half the gaps.")
@click.option("--form", "forms", type=click.Choice(["table", "dump"]), multiple=True, default=["table", "dump"])
@click.option("--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Change a setting of training.")
def main(graph: Path, work: Path, budget: int, forms: tuple[str, ...], overrides: tuple[str, ...]) -> None:
    if work.exists():
        raise click.ClickException(f"{work} exists; name a new folder.")
    work.mkdir(parents=True)
    case, spark = make_case(graph, random.Random(0)), start_session("schema benchmark", {})
    strict, lenient = shapes(case, untyped_pass=False), shapes(case, untyped_pass=True)
    table = "".join("\t".join(fact) + "\n" for fact in [*case.facts, *case.types])
    for name, text in {
        "facts.tsv": table,
        "shapes.ttl": strict,
        "owl.ttl": ontology(case),
        "dump.nt": dump(case),
    }.items():
        (work / name).write_text(text)
    completer = Completer(spark, settings=dict(pair.split("=", 1) for pair in overrides))
    if "table" in forms:
        model = completer.fit(work / "facts.tsv", path=work / "table", schema=work / "shapes.ttl")
        click.echo(json.dumps({"form": "SHACL", **compare(work / "table", case, strict, budget, in_dump=False)}))
        model.update(work / "facts.tsv", schema=work / "owl.ttl")
        click.echo(json.dumps({"form": "OWL", **compare(work / "table", case, lenient, budget, in_dump=False)}))
    if "dump" in forms:
        completer.fit(work / "dump.nt", path=work / "dump")
        click.echo(json.dumps({"form": "Freebase", **compare(work / "dump", case, lenient, budget, in_dump=True)}))


if __name__ == "__main__":
    main()
