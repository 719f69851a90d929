"""Times the readers on large input, each beside a yardstick in the same run. Spark's start is left out.

python -m benchmarks.dump_speed make DATA/fb15k WORK
python -m benchmarks.dump_speed dump WORK/large.nt.gz  # the first pass over one gzip, beside zcat | wc -l
python -m benchmarks.dump_speed tables WORK/large.tsv  # TSV and Parquet at two sizes, beside Spark's CSV reader
"""

import gzip
import math
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import click
from pyspark.sql import SparkSession

from benchmarks.dump_writer import read_rows, write_dump
from kglib.io.locations import locate
from kglib.io.readers.files import find_files
from kglib.io.readers.formats import choose_parsers
from kglib.io.readers.rows import TRIPLES
from kglib.io.readers.settings import InputSettings
from kglib.io.readers.sources import read_triples
from kglib.io.readers.spark_text import read_text
from kglib.io.readers.summary import ReadSummary
from kglib.spark.session import start_session

input_file = click.argument("path", type=click.Path(exists=True, path_type=Path))


@contextmanager
def timed(name: str) -> Iterator[SimpleNamespace]:
    start, timing = time.perf_counter(), SimpleNamespace()
    yield timing
    timing.seconds = time.perf_counter() - start
    click.echo(f"{name}: {timing.seconds:.1f} s")


def repeat(content: bytes, copies: int, path: Path) -> None:
    with path.open("xb") as file:
        file.writelines([content] * copies)


def workers_peak_mb(spark: SparkSession) -> int:
    """The largest peak resident size among the Python workers, as Linux reports it."""
    pending, peaks = [spark.sparkContext._gateway.proc.pid], []
    while pending:
        process = Path(f"/proc/{pending.pop()}")
        pending += [child for file in process.glob("task/*/children") for child in file.read_text().split()]
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        if "python" in status["Name"]:
            peaks.append(int(status["VmHWM"].split()[0]) // 1024)
    return max(peaks)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--dump-lines", default=50_000_000)
@click.option("--tsv-lines", default=10_000_000)
def make(data: Path, work: Path, dump_lines: int, tsv_lines: int) -> None:
    """Writes a data set as a dump, then repeats the dump and the TSV up to the given sizes."""
    work.mkdir(parents=True)
    facts = [(head, relation, tail) for head, relation, tail in read_rows(data / "train.tsv.gz")]
    lines = write_dump(facts, work / "once.nt.gz", dict(read_rows(data / "labels.tsv.gz")))["lines"]
    repeat((work / "once.nt.gz").read_bytes(), math.ceil(dump_lines / lines), work / "large.nt.gz")
    text = gzip.decompress((data / "train.tsv.gz").read_bytes())
    repeat(text, math.ceil(tsv_lines / len(facts)), work / "large.tsv")


@main.command()
@input_file
@click.option("--second-pass", is_flag=True, help="Also time the whole read, with twins and mediators.")
def dump(path: Path, second_pass: bool) -> None:
    spark, settings = start_session("dump speed"), InputSettings(driver_bytes=0)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        scratch = locate(folder)
        summary = ReadSummary(path.name, TRIPLES, settings, scratch / "bad.jsonl")
        with timed("zcat | wc -l") as yardstick:
            lines = int(subprocess.check_output(["sh", "-c", 'zcat "$0" | wc -l', path]))
        with timed("first pass, with the start of the Python worker") as ours:
            read_text(spark, choose_parsers(find_files(spark, path), TRIPLES, settings), scratch / "rows", summary)
            summary.check()
        assert summary.tally.lines == lines
        ratio = ours.seconds / yardstick.seconds
        click.echo(f"{lines:,} lines, {ratio:.2f} times zcat's time, peak {workers_peak_mb(spark)} MB")
        if second_pass:
            with timed("both passes"):
                click.echo(read_triples(spark, path, settings, scratch, summary.quarantine).summary)


@main.command()
@input_file
@click.option("--copies", default=10, help="How many links to the file make the larger input.")
def tables(path: Path, copies: int) -> None:
    spark, settings = start_session("table speed"), InputSettings(driver_bytes=0)
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder = Path(name).resolve()
        spark.conf.set("fs.viewfs.mounttable.benchmark.link./data", folder.as_uri())

        def links(files: list[Path], count: int, target: str) -> Path:
            (folder / target).mkdir()
            for number, file in enumerate(files * count):
                (folder / target / f"{number}{file.suffix}").hardlink_to(file)
            return folder / target

        def read(what: str, source: Path | str) -> int:
            with timed(what):
                return read_triples(spark, source, settings, locate(folder / "scratch")).summary["facts"]

        native = spark.read.csv(locate(path).pattern, "head string, relation string, tail string", sep="\t", quote="")
        # Each side's first task pays for class loading or for the start of a Python worker.
        native.limit(1000).write.csv(locate(folder / "warm").uri, sep="\t")
        read("a small TSV in tasks, to warm up", folder / "warm")
        with timed("Spark's CSV reader into Parquet, with no checks"):
            native.write.parquet(locate(folder / "parquet").uri, compression="snappy")
        lines, parts = spark.read.parquet(locate(folder / "parquet").pattern).count(), folder.glob("parquet/part-*")
        more_parts = links(list(parts), copies, "more-parquet")

        assert read(f"{lines:,} rows of TSV", links([path], 1, "tsv")) == lines
        assert read("the same on a Hadoop file system", "viewfs://benchmark/data/tsv") == lines
        assert read("the same as Parquet", folder / "parquet") == lines
        click.echo(f"peak {workers_peak_mb(spark)} MB")
        assert read(f"{lines * copies:,} rows of TSV", links([path], copies, "more-tsv")) == lines * copies
        assert read("the same as Parquet", more_parts) == lines * copies
        click.echo(f"peak {workers_peak_mb(spark)} MB")


if __name__ == "__main__":
    main()
