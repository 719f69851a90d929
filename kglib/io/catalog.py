"""Writes a result as a table of Spark's catalog, without ever replacing one that kglib did not make or that was edited.

Two properties mark a table as kglib's. One holds its name, since a copy or a renamed table takes the properties along.
"""

import re

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from kglib.errors import OutputError
from kglib.io.readers.sources import TABLE, fingerprint

NAME_PROPERTY, ROWS_PROPERTY = "kglib.result", "kglib.fingerprint"
WRITING = "writing"  # in place of a fingerprint, so that a table that a crash left can be replaced
PART = r"(?:\w+|`(?:[^`]|``)+`)"
TABLE_NAME = re.compile(rf"(?:{PART}\.)*{PART}")


def check_table(spark: SparkSession, name: str) -> bool:
    """Refuse a name that belongs to anything but an unedited earlier result; returns whether there is one."""
    if not TABLE_NAME.fullmatch(name):
        raise OutputError(f"{name!r} is no table name; write table:SCHEMA.NAME, with `backticks` around an odd part.")
    try:
        if not spark.catalog.tableExists(name):
            schema = ".".join(re.findall(PART, name)[:-1])
            if schema and not spark.catalog.databaseExists(schema):
                raise OutputError(f"The catalog has no schema {schema} for the table {name}; create it first.")
            return False
        is_view = spark.catalog.getTable(name).tableType in ("TEMPORARY", "VIEW")
        properties = (
            {} if is_view else {row.key: row.value for row in spark.sql(f"SHOW TBLPROPERTIES {name}").collect()}
        )
    except PySparkException as error:
        raise _refused(name, error) from None
    if properties.get(NAME_PROPERTY) != _full_name(spark, name):
        raise OutputError(f"The table {name} was not made by kglib; name a new table instead.")
    if properties.get(ROWS_PROPERTY) != WRITING:
        spark.catalog.refreshTable(name)
        if properties.get(ROWS_PROPERTY) != fingerprint(spark, TABLE + name):
            raise OutputError(f"The table {name} was changed after kglib wrote it; drop or rename it, or name another.")
    return True


def check_lasting(spark: SparkSession, name: str) -> None:
    """Refuse a table in a catalog that lies in the session's memory, for a session that is about to end."""
    first, *others = re.findall(PART, name) or [""]
    is_catalog = others and spark.conf.get(f"spark.sql.catalog.{first.strip('`')}", None)
    is_built_in = not is_catalog and spark.catalog.currentCatalog() == "spark_catalog"
    if is_built_in and spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
        raise OutputError(
            f"The table {name} would vanish with this job, as Spark's catalog is in memory; add "
            "--conf spark.sql.catalogImplementation=hive to the spark-submit options, or name a folder."
        )


def write_catalog_table(rows: DataFrame, name: str) -> None:
    """Make the table, or replace the rows of an earlier result. One with the same columns keeps its grants."""
    spark = rows.sparkSession
    exists = check_table(spark, name)
    try:
        if exists and spark.table(name).dtypes == rows.dtypes:
            _set_fingerprint(spark, name, WRITING)
            rows.write.insertInto(name, overwrite=True)
        else:
            if exists:
                spark.sql(f"DROP TABLE {name}")
            writer = rows.writeTo(name).tableProperty(NAME_PROPERTY, _full_name(spark, name))
            writer = writer.tableProperty(ROWS_PROPERTY, WRITING)
            # Without a format, Spark 3.5 would make a Hive table of text.
            writer.using(str(spark.conf.get("spark.sql.sources.default"))).create()
        _set_fingerprint(spark, name, fingerprint(spark, TABLE + name))
    except PySparkException as error:
        raise _refused(name, error) from None


def _full_name(spark: SparkSession, name: str) -> str:
    parts = [part.strip("`") for part in re.findall(PART, name)]
    current = [spark.catalog.currentCatalog(), spark.catalog.currentDatabase()]
    return ".".join([*current[: max(0, 3 - len(parts))], *parts]).lower()


def _set_fingerprint(spark: SparkSession, name: str, value: str) -> None:
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('{ROWS_PROPERTY}' = '{value}')")


def _refused(name: str, error: Exception) -> OutputError:
    return OutputError(f"Cannot write the table {name}: {str(error).splitlines()[0][:300]}")
