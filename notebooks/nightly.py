# Databricks notebook source
# MAGIC %md
# MAGIC # kglib: nightly scoring into a table
# MAGIC
# MAGIC Scores tonight's dump, publishes the run in a store, and copies its predictions into a table. If the dump is
# MAGIC damaged or the gate refuses it, the notebook fails and the table stays as it was. A retry keeps finished work.
# MAGIC
# MAGIC `deploy/databricks-job.json` schedules it on a dedicated cluster with an ML runtime.
# MAGIC
# MAGIC | Widget | Meaning |
# MAGIC | --- | --- |
# MAGIC | `dump` | The whole graph: a file or folder in a volume, or `table:CATALOG.SCHEMA.NAME` |
# MAGIC | `store` | A folder in a volume, for the runs |
# MAGIC | `table` | The table of predictions, which the first night creates |
# MAGIC | `decisions` | What people accepted and rejected, as a file, a folder or `table:NAME`. Earlier decisions stay |
# MAGIC | `rejects` | Facts never to predict, as a file or `table:NAME`. Empty keeps the last list |
# MAGIC | `conf` | A preset, or a TOML file of settings |
# MAGIC | `force` | `yes` publishes even if the gate objects |

# COMMAND ----------

dbutils.widgets.text("dump", "/Volumes/main/kglib/data/dump")
dbutils.widgets.text("store", "/Volumes/main/kglib/data/store")
dbutils.widgets.text("table", "main.kglib.predictions")
dbutils.widgets.text("decisions", "")
dbutils.widgets.text("rejects", "")
dbutils.widgets.text("conf", "default")
dbutils.widgets.dropdown("force", "no", ["no", "yes"])

# COMMAND ----------

import json

from pyspark.sql import functions as F

from kglib import Model
from kglib.errors import OutputError
from kglib.io.outputs import result_files
from kglib.nightly.job import nightly

DESCRIPTION = "Predictions of kglib, replaced every night"
dump, store, table, decisions, rejects, conf, force = map(
    dbutils.widgets.get, ["dump", "store", "table", "decisions", "rejects", "conf", "force"]
)
if spark.catalog.tableExists(table) and spark.catalog.getTable(table).description != DESCRIPTION:
    raise OutputError(f"The table {table} lacks the comment {DESCRIPTION!r}, so it may be yours; name a new table.")

summary = nightly(
    spark, dump, store, decisions=decisions or None, rejects=rejects or None, conf=conf, force=force == "yes"
)
print(json.dumps(summary, indent=2))

# COMMAND ----------

# MAGIC %md
# MAGIC The table is rewritten from the live run even if the dump is unchanged, so it follows a rollback too.

# COMMAND ----------

live = Model.load(spark, store).run.folder
columns = ["head", "relation", "tail", "probability", "score", "evidence", F.lit(live.name).alias("run")]
predictions = spark.read.parquet(*(file.pattern for file in result_files(live / "predictions"))).select(columns)
if not spark.catalog.tableExists(table):
    spark.catalog.createTable(table, schema=predictions.schema, description=DESCRIPTION)
predictions.write.insertInto(table, overwrite=True)

# COMMAND ----------

displayHTML((live / "report.html").read_bytes().decode())

# COMMAND ----------

dbutils.notebook.exit(json.dumps(summary))
