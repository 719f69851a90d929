"""Writes any triples in the Freebase dump's format, with the clutter of the real one.

    python -m benchmarks.dump_writer train.tsv.gz dump.nt.gz --labels labels.tsv.gz

Reading the dump back gives `dump_fact(fact)` for each fact. Ids depend on names alone, so they agree between dumps.
As in the real dump, the schema stands on machine ids, which only `type.object.id` joins to paths.
"""

import gzip
import hashlib
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

import click

from kglib.io.readers.settings import InputSettings

Fact = tuple[str, str, str]
BOOKKEEPING = InputSettings().bookkeeping_domains
PROPERTY = r"(?:/\w+){3,}"
MEDIATOR_HINT = "/freebase/type_hints/mediator"
RDF_TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
RDFS_LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
BAD_LINES = [
    b"<http://rdf.freebase.com/ns/m.0bad>\t<http://rdf.freebase.com/ns/film.film.genre>\n",
    b'<http://rdf.freebase.com/ns/m.0bad>\t<http://rdf.freebase.com/ns/type.object.name>\t"unclosed@en\t.\n',
    b'<http://rdf.freebase.com/ns/m.0bad>\t<http://rdf.freebase.com/ns/type.object.name>\t"Zo\xeb"@en\t.\n',
    b"503 Service Unavailable\n",
]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def dump_entity(name: str) -> str:
    """A machine id."""
    return name if re.fullmatch(r"/[mg]/[0-9a-z_]+", name) else f"/m/0{_hash(name)}"


@cache
def dump_relation(name: str, dropped: tuple[str, ...] = BOOKKEEPING) -> str:
    """A Freebase property, or two joined by a dot. About one in four other names becomes such a pair.

    A property is moved out of a domain that the reader is set to drop.
    """
    if re.fullmatch(rf"{PROPERTY}(\.{PROPERTY})?", name, re.ASCII):
        return ".".join(f"/data{part}" if part.split("/")[1] in dropped else part for part in name.split("."))
    word = name if re.fullmatch(r"\w+", name, re.ASCII) else f"r{_hash(name)}"
    return f"/data/thing/{word}" + (f"./data/{word}_event/value" if _hash(name)[0] in "0123" else "")


def dump_fact(fact: Fact, dropped: tuple[str, ...] = BOOKKEEPING) -> Fact:
    """The fact in Freebase's spelling."""
    return dump_entity(fact[0]), dump_relation(fact[1], dropped), dump_entity(fact[2])


def _literal(text: str, suffix: str = "") -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' + suffix


def dump_line(*terms: str) -> str:
    """A term that begins with a slash is put in Freebase's namespace."""
    spelt = [f"<http://rdf.freebase.com/ns/{term[1:].replace('/', '.')}>" if term[0] == "/" else term for term in terms]
    return "\t".join([*spelt, ".\n"])


@cache
def _reverse(relation: str) -> str | None:
    return f"{relation}_reverse" if _hash(relation)[1] in "01234567" else None


def _topic(name: str, label: str) -> Iterator[str]:
    node, number = dump_entity(name), int(_hash(name), 16)
    yield dump_line(node, "/type/object/name", _literal(label, "@en"))
    yield dump_line(node, "/type/object/name", _literal(f"«{label}»", "@fr"))
    yield dump_line(node, RDFS_LABEL, _literal(label, "@en"))
    yield dump_line(node, "/type/object/type", "/common/topic")
    yield dump_line(node, RDF_TYPE, "/common/topic")
    yield dump_line(node, "/type/object/key", _literal(f"/wikipedia/en_id/{number % 10**7}"))
    yield dump_line(node, "/common/topic/description", _literal(f'"{label}" is a topic. ' * 5, "@en"))
    yield dump_line(node, "/common/topic/official_website", f"<http://example.org/{number}>")
    year = _literal(str(1900 + number % 100), "^^<http://www.w3.org/2001/XMLSchema#gYear>")
    yield dump_line(node, "/time/event/start_date", year)


def _schema(properties: set[str], mediator_types: set[str]) -> Iterator[str]:
    reverses = {step: reverse for step in properties if (reverse := _reverse(step))}
    types = {step.rpartition("/")[0] for step in properties} | mediator_types
    for path in [*properties, *reverses.values(), *types]:
        yield dump_line(dump_entity(path), "/type/object/id", _literal(path))
        yield dump_line(dump_entity(path), "/type/object/type", "/type/type" if path in types else "/type/property")
    for kind in types:
        yield dump_line(dump_entity(kind), MEDIATOR_HINT, '"true"' if kind in mediator_types else '"false"')
    if mediator_types:
        yield dump_line(dump_entity("a type without a path"), MEDIATOR_HINT, '"true"')
    for step, reverse in reverses.items():
        yield dump_line(dump_entity(step), "/type/property/reverse_property", dump_entity(reverse))
        if _hash(step)[2] in "01234567":
            yield dump_line(step, "/type/property/reverse_property", reverse)
            yield dump_line(step, "<http://www.w3.org/2002/07/owl#inverseOf>", reverse)


def dump_lines(
    facts: Iterable[Fact], labels: Mapping[str, str] | None = None, dropped: tuple[str, ...] = BOOKKEEPING
) -> list[str]:
    """Well-formed lines, grouped by subject."""
    lines, names, properties, mediator_types = [], set(), set(), set()
    for fact in set(facts):
        names |= {fact[0], fact[2]}
        head, relation, tail = dump_fact(fact, dropped)
        edges = [(head, relation, tail)]
        if "." in relation:
            into, out_of = relation.split(".")
            mediator, kind = f"/m/0c{_hash(repr(fact))}", out_of.rpartition("/")[0]
            edges = [(head, into, mediator), (mediator, out_of, tail)]
            mediator_types.add(kind)
            lines += [dump_line(mediator, "/type/object/type", kind), dump_line(mediator, RDF_TYPE, kind)]
            lines.append(dump_line(kind, "/type/type/instance", mediator))
        for start, step, end in edges:
            properties.add(step)
            lines.append(dump_line(start, step, end))
            if reverse := _reverse(step):
                lines.append(dump_line(end, reverse, start))
    for name in names:
        lines += _topic(name, (labels or {}).get(name, name))
    return sorted([*lines, *_schema(properties, mediator_types)])


def write_dump(
    facts: Iterable[Fact],
    path: Path,
    labels: Mapping[str, str] | None = None,
    bad_lines: int | None = None,
    dropped: tuple[str, ...] = BOOKKEEPING,
) -> dict[str, int]:
    """Gzipped if the name ends in .gz. By default up to 4 lines are bad, and never more than 1 in 2,000."""
    lines = [line.encode() for line in dump_lines(facts, labels, dropped)]
    bad = min(len(BAD_LINES), len(lines) // 2000) if bad_lines is None else bad_lines
    places = random.Random(0)
    for number in range(bad):
        lines.insert(places.randrange(1, len(lines)), BAD_LINES[number % len(BAD_LINES)])
    content = b"".join(lines)
    path.write_bytes(gzip.compress(content, 6, mtime=0) if path.suffix == ".gz" else content)
    return {"lines": len(lines), "malformed": bad}


def read_rows(path: Path) -> list[list[str]]:
    """The fields of a plain TSV file without a header."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line.decode().split("\t") for line in content.splitlines() if line]


@click.command(help=__doc__)
@click.argument("triples", type=click.Path(exists=True, path_type=Path))
@click.argument("dump", type=click.Path(path_type=Path))
@click.option("--labels", type=click.Path(exists=True, path_type=Path))
@click.option("--bad-lines", type=int)
def main(triples: Path, dump: Path, labels: Path | None, bad_lines: int | None) -> None:
    if dump.exists():
        raise click.ClickException(f"{dump} exists; name a new file.")
    names = {row[0]: row[1] for row in read_rows(labels)} if labels else None
    click.echo(write_dump(((row[0], row[1], row[2]) for row in read_rows(triples)), dump, names, bad_lines))


if __name__ == "__main__":
    main()
