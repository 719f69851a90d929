"""Tells each text file's format from its name and first lines, and chooses its parser."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from posixpath import commonpath, relpath

from kglib.errors import InputError
from kglib.io.readers.blocks import SAMPLE_LINES, LineParser, Sample, read_sample
from kglib.io.readers.delimited import delimited_parser
from kglib.io.readers.files import InputFile
from kglib.io.readers.jsonlines import JsonLinesParser
from kglib.io.readers.rdf import RdfParser
from kglib.io.readers.rows import DECISIONS, QUERIES, SCHEMA, RowType
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.splits import Split

THREADS_FOR_SAMPLES = 16  # opening a file on an object store is mostly waiting
EXTENSIONS = {"nt": "ntriples", "nq": "nquads", "ttl": "turtle", "trig": "turtle", "jsonl": "jsonl", "ndjson": "jsonl"}
RESOURCE = r"(?:<[^<>]*>|_:[^\s<]+)\s*"
STATEMENT = rf"\s*{RESOURCE}<[^<>]*>\s*[<\"_].*\.\s*(#.*)?"
QUAD = rf'\s*{RESOURCE}<[^<>]*>\s*(?:<[^<>]*>|_:\S+\s|".*"(?:@[\w-]+|\^\^<[^<>]*>)?)\s*{RESOURCE}\.\s*'
ABOUT_FREEBASE = r"\s*<http://rdf\.freebase\.com/ns/.*"
TURTLE_DIRECTIVE = r"(?i)\s*@?(prefix\s+[\w.-]*:|base)\s*<[^\s<>]*>\s*(\.|#|$)"
XML = r"\s*<(\?xml|!DOCTYPE|!--|html|rdf:RDF)"
JSON_DOCUMENT = r'\s*(\[\s*(\{|\[\s*"|$)|\{\s*$)'


def choose_parsers(files: list[InputFile], row_type: RowType, settings: InputSettings) -> list[Split]:
    """Each file that is not blank, whole, with its parser."""
    # Files in different folders may have the same name, and their blank nodes are different ones.
    shared = commonpath([str(file) for file in files]) if len(files) > 1 else None

    def choose(file: InputFile) -> LineParser | None:
        scope = "" if shared is None else f"@{relpath(str(file), shared or '.')}"
        return _choose_parser(file, row_type, settings, scope, file is files[0])

    with ThreadPoolExecutor(THREADS_FOR_SAMPLES) as pool:
        splits = [Split(file, parser) for file, parser in zip(files, pool.map(choose, files), strict=True) if parser]
    for one, other in pairwise(splits):
        formats = (one.parser.format, other.parser.format)
        if one.parser.schema != other.parser.schema or formats.count("freebase") == 1:
            raise InputError(
                f"{one.file} is {formats[0]} but {other.file} is {formats[1]}; "
                "name files of one kind with a glob, or set input.format."
            )
    return splits


def choose_format(file: InputFile, sample: Sample, settings: InputSettings) -> str:
    """A value of input.format. Any delimited text is `tsv`."""
    if settings.format != "auto":
        return settings.format
    lines = [line for line in sample.values() if not line.lstrip().startswith("#")]
    first, named = lines[0] if lines else "", EXTENSIONS.get(file.extension)

    def mostly(pattern: str) -> bool:
        return 2 * sum(re.fullmatch(pattern, line) is not None for line in lines) > len(lines)

    if re.match(XML, first):
        if not any("22-rdf-syntax-ns#" in line for line in lines):
            raise InputError(f"{file} is XML or HTML, but not RDF/XML; export it as CSV or N-Triples.")
        return "rdfxml"
    if re.match(JSON_DOCUMENT, first):
        raise InputError(f"{file} is one JSON document; write JSON Lines, one object a line (jq -c '.[]' does).")
    if named != "ntriples" and re.match(TURTLE_DIRECTIVE, first):
        return "turtle"
    if mostly(ABOUT_FREEBASE) and (named == "ntriples" or mostly(STATEMENT)):
        return "freebase"
    # Dumps that are called Turtle often have one whole statement a line, which can be read in parallel.
    if named == "turtle" and len(sample) == SAMPLE_LINES and all(re.fullmatch(STATEMENT, line) for line in lines):
        return "ntriples"
    if not named and mostly(STATEMENT):
        return "nquads" if any(re.fullmatch(QUAD, line) for line in lines) else "ntriples"
    return named or ("jsonl" if mostly(r'\s*\{\s*".*') else "tsv")


def _schema_format(file: InputFile, sample: Sample, settings: InputSettings) -> str:
    """OWL's other syntaxes and JSON-LD are refused. OWL/XML names RDF's namespace too."""
    text, format = "\n".join(sample.values()), None
    if not re.match(r"\s*(\{|\[\s*\{)", text) and not re.search(r"<Ontology\s", text):
        format = choose_format(file, sample, settings)
    if format in (None, "tsv", "jsonl"):
        raise InputError(f"{file} is not Turtle, RDF/XML or N-Triples; save the schema in one of those.")
    return format


def _choose_parser(
    file: InputFile, row_type: RowType, settings: InputSettings, scope: str, first_file: bool
) -> LineParser | None:
    sample = read_sample(file, settings.max_line_bytes)
    if not sample:
        return None
    format = _schema_format(file, sample, settings) if row_type == SCHEMA else choose_format(file, sample, settings)
    if format in ("tsv", "csv"):
        return delimited_parser(str(file), sample, row_type, settings, first_file)
    if format == "jsonl":
        return JsonLinesParser(row_type, settings.columns)
    if row_type == QUERIES:
        raise InputError(f"{file} is RDF, which cannot hold queries; write rows such as Tom, studied_at, ? instead.")
    if row_type == DECISIONS:
        raise InputError(f"{file} is RDF, which cannot hold decisions; write rows of head, relation, tail, decision.")
    if format == "freebase":
        from kglib.io.readers.freebase import FreebaseParser  # loads Numba, which no other format needs

        return FreebaseParser(settings)
    return RdfParser(format, settings, scope)
