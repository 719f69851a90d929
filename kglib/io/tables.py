"""Writes a result table: Parquet for programs, one TSV or CSV file for people."""

from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType, StructField

from kglib.io.locations import Location
from kglib.io.outputs import replacing
from kglib.io.readers.files import hadoop_path

TableFormat = Literal["parquet", "tsv", "csv"]
SEPARATORS = {"tsv": "\t", "csv": ","}
NEEDS_QUOTES = {"tsv": r'\t|^[" ]| \z', "csv": r'[",;\t]|^ | \z'}
FORMULA_START = r"^(?=\s*[=+\-@]|\t)"


def write_table(frame: DataFrame, folder: Location, format: TableFormat = "parquet") -> None:
    """Replace the folder's earlier result with the frame's rows, in order. TSV and CSV go to `table.tsv|csv`."""
    with replacing(folder) as staging:
        if format == "parquet":
            frame.write.parquet(staging.uri)
            return
        parts, separator = staging / "_parts", SEPARATORS[format]
        frame.select(F.concat_ws(separator, *(_cell(field, format) for field in frame.schema))).write.text(
            parts.uri, compression="none"
        )
        _join(frame, separator.join(frame.columns), parts.data_files(), staging / f"table.{format}")


def _cell(field: StructField, format: str) -> Column:
    text = F.coalesce(F.col(f"`{field.name}`").cast("string"), F.lit(""))
    if isinstance(field.dataType, NumericType):
        return text
    text = F.regexp_replace(text, r"[\r\n]+", " ")
    if format == "csv":
        text = F.regexp_replace(text, FORMULA_START, "'")
    quoted = F.concat(F.lit('"'), F.regexp_replace(text, '"', '""'), F.lit('"'))
    return F.when(text.rlike(NEEDS_QUOTES[format]), quoted).otherwise(text)


def _join(frame: DataFrame, header: str, parts: list[Location], target: Location) -> None:
    """The parts are written in parallel and then streamed together: one task for all would do all the frame's work."""
    spark = frame.sparkSession
    files, path = hadoop_path(spark, target.uri)
    hadoop = spark.sparkContext._jvm.org.apache.hadoop  # type: ignore[union-attr]
    output = files.create(path)
    try:
        output.write(f"{header}\n".encode())
        for part in sorted(parts, key=lambda part: int(part.name.split("-")[1])):
            source = files.open(hadoop.fs.Path(part.uri))
            try:
                hadoop.io.IOUtils.copyBytes(source, output, 2**16)
            finally:
                source.close()
    finally:
        output.close()
