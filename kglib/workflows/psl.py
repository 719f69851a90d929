"""The `psl` job: learn and solve a model in one of reference PSL's formats."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from kglib.errors import InputError, OutputError, RuleError
from kglib.io.locations import Location, PathLike, locate, locate_output
from kglib.io.outputs import check_writable, replacing
from kglib.psl.explaining import explanations
from kglib.psl.grounding import Grounding, ground
from kglib.psl.inference import Solution, infer
from kglib.psl.learning import learn_weights
from kglib.psl.model_data import DataReader, files_of, naming_lines
from kglib.psl.model_file import Phase, read_model
from kglib.psl.parser import parse_ground_atom
from kglib.psl.predicates import Predicate
from kglib.psl.rules import Constant, Rule, format_atom, format_rules
from kglib.psl.settings import PslSettings
from kglib.spark.engine import Session, running, spark_for
from kglib.spark.progress import log, recording_stages, stage
from kglib.spark.table import SparkTable, Table

ValueFormat = Literal["txt", "parquet"]
SHOWN_PUSHES = 10
BYTES_PER_QUERY = 3000  # reading and indexing this much data takes about as long as one query


@dataclass(frozen=True)
class PslResult:
    """What the job found."""

    rules: list[Rule]
    """With the learned weights, if the model asks for learning."""
    solution: Solution | None
    """None if the model asks for learning alone."""
    report: dict[str, Any]
    """What `report.json` holds."""


def solve_model(
    spark: Session,
    path: PathLike,
    out: PathLike,
    settings: PslSettings | None = None,
    seed: int = 0,
    start: PathLike | None = None,
    format: ValueFormat = "txt",
    data: PathLike | None = None,
    learn: PathLike | None = None,
) -> PslResult:
    """Write `out/<PREDICATE>.txt` for each predicate with targets, `report.json`, and `learned.psl` after learning.

    `spark` may be None for local files. `start` is the output folder of an earlier run, whose values warm-start the
    solver. `data` and `learn` are the .data files of a model that is a .psl file.

    >>> solve_model(spark, "smokers.json", "out").solution.values("Cancer").show()
    """
    model, folder = read_model(path, spark, data, learn), locate_output(out, running(spark))
    check_writable(folder)
    if "learn" not in model.phase_rules and any(file.uri.startswith(f"{folder.uri}/") for file in model.rule_files):
        raise OutputError(f"The result would replace the rules in {folder}; copy them out, or name another --out.")
    if model.ignored:
        log.warning("Not honoured in %s: %s.", model.file, ", ".join(model.ignored))
    if model.skips_missing_targets:
        settings = (settings or PslSettings()).model_copy(update={"missing_targets": "skip"})
    files = [file for phase in model.phase_rules for own in model.predicates for file in files_of(model, own, phase)]
    work = sum(file.text_size for file in files) / BYTES_PER_QUERY
    reader = DataReader(model, spark_for(spark, work, folder, *(file.location for file in files)))
    tables = {phase: reader.predicates(phase) for phase in model.phase_rules}
    for phase, predicates in tables.items():
        if all(predicate.targets is None for predicate in predicates):
            raise RuleError(f"{model.file} has no targets to {phase}; list the unknown atoms as a predicate's targets.")
    starts = _earlier_values(reader, tables.get("infer", []), locate(start, model.spark)) if start else None
    rules, solution = model.rules, None

    def grounded(phase: Phase) -> Grounding:
        with stage(reader.spark, "ground" if phase == "infer" else "ground for learning"), naming_lines(model, phase):
            return ground(rules + model.phase_rules[phase], tables[phase], settings, spark)

    with recording_stages() as seconds:
        if "learn" in tables:
            grounding = grounded("learn")
            with stage(grounding.chunks.spark, "learn weights"):
                rules = learn_weights(grounding, seed)
        if "infer" in tables:
            grounding = grounded("infer")
            with stage(grounding.chunks.spark, "solve"):
                solution = infer(grounding, start=starts)
        with replacing(folder) as staging:
            if "learn" in tables:
                (staging / "learned.psl").write_bytes(format_rules(rules).encode())
            if solution:
                with stage(grounding.chunks.spark, "write"):
                    for name in (name for name, signature in grounding.atoms.signatures.items() if signature.open):
                        _write_values(solution.table(name), staging, name, format)
            report = {"format": 1, **(_report(solution) if solution else {}), "stages": seconds}
            (staging / "report.json").write_json(report)
    return PslResult(rules, solution, report)


def _earlier_values(reader: DataReader, predicates: Sequence[Predicate], folder: Location) -> dict[str, Table]:
    files = {child.name: child for child in folder.children()}
    starts = {
        declaration.name: reader.read(declaration, files[name])
        for declaration, predicate in zip(reader.model.predicates, predicates, strict=False)
        for name in (f"{declaration.name.upper()}.txt", f"{declaration.name.upper()}.parquet")
        if predicate.targets is not None and name in files
    }
    if not starts:
        raise InputError(f"{folder} holds no values of this model's targets; name the output of an earlier run.")
    return starts


def _write_values(values: Table, staging: Location, name: str, format: ValueFormat) -> None:
    if format == "parquet":
        values.write(staging / f"{name}.parquet")
        return
    lines = values.repartition(1).map_partitions(partial(_lines, name), pa.schema({"line": pa.string()}))
    if isinstance(lines, SparkTable):
        lines.frame.write.text((staging / f"_{name}").uri, compression="none")
        (staging / f"_{name}").data_files()[0].move_to(staging / f"{name}.txt")
        (staging / f"_{name}").delete()
    else:
        (staging / f"{name}.txt").write_bytes("".join(f"{line}\n" for line in lines.collect()[0].to_pylist()).encode())


def _lines(name: str, rows: pa.Table) -> Iterator[pa.Table]:
    rows = rows.sort_by([(column, "ascending") for column in rows.column_names[:-1]])
    cells = [column.cast(pa.string()) for column in rows.columns]
    if any(pc.any(pc.match_substring_regex(column, "[\t\r\n]")).as_py() for column in cells):
        raise OutputError(f"A constant of {name} holds a tab or line break; use --format parquet.")
    yield pa.table({"line": pc.binary_join_element_wise(*cells, "\t")})


def _report(solution: Solution) -> dict[str, Any]:
    grounding = solution.grounding
    figures = {key: value for key, value in asdict(solution.report).items() if not key.startswith("contradictory")}
    rules = [
        {"rule": str(rule), "ground_rules": count, "broken_by_observations": broken}
        for rule, count, broken in zip(solution.rules, grounding.counts, grounding.broken_by_data, strict=True)
    ]
    sizes = {"targets": grounding.atoms.total("targets"), "ground_rules": sum(grounding.counts)}
    return {**figures, **sizes, "rules": rules}


def describe_atom(solution: Solution, text: str) -> str:
    """A target's value and the ground rules that push it hardest, for the terminal."""
    atom = parse_ground_atom(text)
    arguments = [term.text for term in atom.arguments if isinstance(term, Constant)]
    signature = solution.grounding.atoms.signature(atom.predicate)
    shown, arity = format_atom(signature.name, arguments), len(signature.columns)
    if len(arguments) != arity:
        raise InputError(f"{shown} has {len(arguments)} argument(s), but its arity is {arity}.")

    def matching(rows: pa.Table) -> Iterator[pa.Table]:
        for column, argument in zip(signature.columns, arguments, strict=True):
            rows = rows.filter(pc.equal(rows[column].cast(pa.string()), argument))
        yield rows

    values = solution.table(signature.name)
    found = values.map_partitions(matching, values.schema).collect()
    if not len(found):
        raise InputError(f"{shown} is not a target, so no rule moves it; name one of the targets.")
    pushes = explanations(solution, signature.name, found).collect().to_pylist()
    lines = [f"{shown} = {found['value'][0].as_py():.4f}"]
    for row in sorted(pushes, key=lambda row: (-abs(row["push"]), row["ground_rule"]))[:SHOWN_PUSHES]:
        lines.append(f"  {'up  ' if row['push'] > 0 else 'down'} {abs(row['push']):9.4g}  {row['ground_rule']}")
    if len(pushes) > SHOWN_PUSHES:
        lines.append(f"  and {len(pushes) - SHOWN_PUSHES} weaker ones")
    return "\n".join(lines)
