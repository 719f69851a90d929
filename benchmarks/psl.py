"""Solves models with `kglib psl` and with reference PSL, each at its defaults and in a process of its own.

    python -m benchmarks.psl run FOLDER cora squared-172 mixed-172 --jar psl-runtime-2.4.0.jar
    python -m benchmarks.psl table FOLDER

`squared-N` and `mixed-N` have about N³ ground rules. `table` scores both programs' values on the same ground rules.
"""

import json
import re
from pathlib import Path
from typing import Any

import click

from benchmarks.measuring import Measured, kglib, measure, print_table
from benchmarks.psl_models import PUBLIC, public_model, transitivity_model

DATA = Path(__file__).parents[2] / "shared" / "data"


def figures_of(measured: Measured) -> dict[str, Any]:
    return {"seconds": measured.seconds, "gigabytes": measured.peak().memory_gb, "finished": measured.finished}


def run_reference(model: Path, folder: Path, jar: Path, limit: float) -> dict[str, Any]:
    """Only where it writes and how much it logs are changed."""
    options = {"runtime.log.level": "DEBUG", "runtime.inference.output.results.dir": str(folder / "reference")}
    document = json.loads(model.read_text())
    copy = model.with_name("reference.json")
    copy.write_text(json.dumps(document | {"options": document.get("options", {}) | options}))
    measured = measure("java", "-jar", jar, copy, log=folder / "reference.log", limit=limit)
    figures, events = figures_of(measured), ("Performing optimization", "Final Objective")
    began, ended = (re.search(rf"^(\d+) .*{event}", measured.output, re.M) for event in events)
    if began:
        figures["solve"] = (int(ended[1]) / 1000 if ended else measured.seconds - 1) - int(began[1]) / 1000
    return figures


def run_kglib(model: Path, folder: Path, overrides: tuple[str, ...], limit: float) -> dict[str, Any]:
    settings = (f"--set={override}" for override in overrides)
    measured = kglib("psl", model, "--out", folder / "kglib", *settings, log=folder / "kglib.log", limit=limit)
    if not measured.finished:
        return figures_of(measured)
    report = json.loads((folder / "kglib" / "report.json").read_text())
    return figures_of(measured) | {"solve": report["stages"]["solve"], "report": report}


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("root", type=Path)
@click.argument("names", nargs=-1)
@click.option("--jar", type=Path, help="org.linqs:psl-runtime from Maven Central; without it only kglib runs.")
@click.option("--limit", default=3600.0, help="The seconds after which a program is stopped.")
@click.option("--set", "overrides", multiple=True, help="A kglib setting.")
def run(root: Path, names: tuple[str, ...], jar: Path | None, limit: float, overrides: tuple[str, ...]) -> None:
    for name in names:
        folder, (kind, _, people) = root.resolve() / name, name.partition("-")
        model = public_model(name, DATA, folder) if name in PUBLIC else transitivity_model(kind, int(people), folder)
        figures = {"kglib": run_kglib(model, folder, overrides, limit)}
        if jar:
            figures["reference"] = run_reference(model, folder, jar, limit)
        (folder / "figures.json").write_text(json.dumps({"model": str(model), "programs": figures}))
        for program, own in figures.items():
            print(name, program, {key: value for key, value in own.items() if key != "report"}, flush=True)


@main.command()
@click.argument("root", type=Path)
def table(root: Path) -> None:
    from kglib.psl import PslSettings
    from kglib.workflows.psl import solve_model

    rows = []
    for path in sorted(root.glob("*/figures.json")):
        folder, results = path.parent, json.loads(path.read_text())
        for program, own in results["programs"].items():
            report, mark = own.get("report"), "" if own["finished"] else "> "
            if own["finished"] and not report:
                unmoved = PslSettings(max_iterations=0)
                report = solve_model(None, results["model"], folder / "scored", unmoved, start=folder / program).report
            quality = [f"{report['objective']:.8g}", f"{report['violation']:.1e}"] if report else ["stopped", ""]
            cost = [f"{mark}{own.get(key, 0):.1f}" for key in ("solve", "seconds", "gigabytes")]
            size = f"{report['ground_rules']:,}" if report else ""
            rows.append([folder.name, size, program, *quality, *cost])
    print_table(["model", "ground rules", "program", "objective", "worst violation", "solve, s", "all, s", "GB"], rows)


if __name__ == "__main__":
    main()
