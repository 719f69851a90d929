"""The `psl` job: learn and solve a model in reference PSL's JSON format."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kglib.errors import InputError, RuleError
from kglib.io.locations import Location, PathLike, locate
from kglib.io.outputs import check_writable, replacing
from kglib.psl.atoms import Predicate, text_rows
from kglib.psl.explaining import explain
from kglib.psl.grounding import Grounding, ground
from kglib.psl.inference import Solution, infer
from kglib.psl.learning import learn_weights
from kglib.psl.model_data import naming_lines, read_predicates, read_table
from kglib.psl.model_file import Model, Phase, read_model
from kglib.psl.parser import parse_ground_atom
from kglib.psl.rules import Constant, Rule, format_atom, format_rules
from kglib.psl.settings import PslSettings
from kglib.spark.progress import recording_stages, stage

log = logging.getLogger("kglib")
ValueFormat = Literal["txt", "parquet"]
SHOWN_PUSHES = 10


@dataclass(frozen=True)
class PslResult:
    rules: list[Rule]
    """With the learned weights, if the model asks for learning."""
    solution: Solution | None
    """None if the model asks for learning alone."""
    report: dict[str, Any]
    """What `report.json` holds."""


def solve_model(
    spark: SparkSession,
    path: PathLike,
    out: PathLike,
    settings: PslSettings | None = None,
    seed: int = 0,
    start: PathLike | None = None,
    format: ValueFormat = "txt",
) -> PslResult:
    """Write `out/<PREDICATE>.txt` for each predicate with targets, `report.json`, and `learned.psl` after learning.

    `start` is the output folder of an earlier run, whose values warm-start the solver.

    >>> solve_model(spark, "smokers.json", "out").solution.values("Cancer").show()
    """
    model, folder = read_model(path, spark), locate(out, spark)
    check_writable(folder)
    if model.ignored:
        log.warning("Not honoured in %s: %s.", model.file, ", ".join(model.ignored))
    if model.skips_missing_targets:
        settings = (settings or PslSettings()).model_copy(update={"missing_targets": "skip"})
    data = {phase: read_predicates(spark, model, phase) for phase in model.phase_rules}
    for phase in (phase for phase, predicates in data.items() if all(p.targets is None for p in predicates)):
        raise RuleError(
            f"{model.file} has no targets to {phase}; list the unknown atoms under a predicate's `targets`."
        )
    starts = _earlier_values(spark, model, data.get("infer", []), locate(start, spark)) if start else None
    rules, solution = model.rules, None

    def grounded(phase: Phase) -> Grounding:
        with stage(spark, "ground" if phase == "infer" else "ground for learning"), naming_lines(spark, model, phase):
            return ground(rules + model.phase_rules[phase], data[phase], settings)

    with recording_stages() as seconds:
        if "learn" in data:
            grounding = grounded("learn")
            with stage(spark, "learn weights"):
                rules = learn_weights(grounding, seed)
        if "infer" in data:
            grounding = grounded("infer")
            with stage(spark, "solve"):
                solution = infer(grounding, start=starts)
        with replacing(folder) as staging:
            if "learn" in data:
                (staging / "learned.psl").write_bytes(format_rules(rules).encode())
            if solution:
                with stage(spark, "write"):
                    for name in (name for name, layout in grounding.atoms.layouts.items() if layout.open):
                        _write_values(solution.values(name), staging, name, format)
            report = {"format": 1, **(_report(solution) if solution else {}), "stages": seconds}
            (staging / "report.json").write_json(report)
    return PslResult(rules, solution, report)


def _earlier_values(
    spark: SparkSession, model: Model, predicates: Sequence[Predicate], folder: Location
) -> dict[str, DataFrame]:
    files = {child.name: child for child in folder.children()}
    starts = {
        declaration.name: read_table(spark, declaration, files[name])
        for declaration, predicate in zip(model.predicates, predicates, strict=False)
        for name in (f"{declaration.name.upper()}.txt", f"{declaration.name.upper()}.parquet")
        if predicate.targets is not None and name in files
    }
    if not starts:
        raise InputError(f"{folder} holds no values of this model's targets; name the output of an earlier run.")
    return starts


def _write_values(values: DataFrame, staging: Location, name: str, format: ValueFormat) -> None:
    if format == "parquet":
        values.write.parquet((staging / f"{name}.parquet").uri)
        return
    *arguments, value = values.columns
    # A tab or a line break, which only inline and Parquet constants can hold, would shift the fields.
    refusal = F.lit(
        f"\nkglib.errors.OutputError: A constant of {name} holds a tab or line break; use --format parquet.\n"
    )
    cells = [F.col(argument).cast("string") for argument in arguments]
    line = F.when(F.concat(*cells).rlike("[\t\r\n]"), F.raise_error(refusal)).otherwise(
        F.concat_ws("\t", *cells, value)
    )
    parts = staging / f"_{name}"
    values.coalesce(1).sortWithinPartitions(*arguments).select(line).write.text(parts.uri, compression="none")
    parts.data_files()[0].move_to(staging / f"{name}.txt")


def _report(solution: Solution) -> dict[str, Any]:
    grounding = solution.grounding
    figures = {key: value for key, value in asdict(solution.report).items() if not key.startswith("contradictory")}
    rules = [
        {"rule": str(rule), "ground_rules": count, "broken_by_observations": broken}
        for rule, count, broken in zip(solution.rules, grounding.counts, grounding.broken_by_data, strict=True)
    ]
    targets = sum(layout.targets for layout in grounding.atoms.layouts.values())
    return {**figures, "targets": targets, "ground_rules": sum(grounding.counts), "rules": rules}


def describe_atom(solution: Solution, text: str) -> str:
    """A target's value and the ground rules that push it hardest, for the terminal."""
    atom, atoms = parse_ground_atom(text), solution.grounding.atoms
    arguments = [term.text for term in atom.arguments if isinstance(term, Constant)]
    layout = atoms.layout(atom.predicate)
    label = format_atom(layout.name, arguments)
    if len(arguments) != len(layout.columns):
        raise InputError(f"{label} has {len(arguments)} argument(s), but its arity is {len(layout.columns)}.")
    fields = [f"fields[{place}] AS a{place}" for place in range(len(arguments))]
    wanted = text_rows(atoms.table.sparkSession, [arguments]).selectExpr(*fields)
    conditions = [F.col(name).cast("string") == text for name, text in zip(layout.columns, arguments, strict=True)]
    found = solution.values(layout.name).where(F.array_min(F.array(*conditions))).collect()
    if not found:
        raise InputError(f"{label} is not a target, so no rule moves it; name one of the targets.")
    pushes = explain(solution, layout.name, wanted).collect()
    pushes.sort(key=lambda row: (-abs(row.push), row.ground_rule))
    lines = [f"  {'up  ' if row.push > 0 else 'down'} {abs(row.push):9.4g}  {row.ground_rule}" for row in pushes]
    more = [f"  and {len(lines) - SHOWN_PUSHES} weaker ones"] * (len(lines) > SHOWN_PUSHES)
    return "\n".join([f"{label} = {found[0].value:.4f}", *lines[:SHOWN_PUSHES], *more])
