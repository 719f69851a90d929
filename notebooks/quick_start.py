# Databricks notebook source
# MAGIC %md
# MAGIC # kglib: quick start
# MAGIC
# MAGIC Finds the facts that a knowledge graph lacks, each with a probability and its evidence.
# MAGIC
# MAGIC Attach a dedicated cluster with an ML runtime, and with kglib's wheel among its libraries.
# MAGIC
# MAGIC | Widget | Meaning |
# MAGIC | --- | --- |
# MAGIC | `triples` | Your facts: a file or folder in a volume, or `table:CATALOG.SCHEMA.NAME`. Empty for the example |
# MAGIC | `run` | A new folder in a volume, for the model |

# COMMAND ----------

dbutils.widgets.text("triples", "")
dbutils.widgets.text("run", "/Volumes/main/kglib/data/quick-start")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train
# MAGIC Some facts are held out, to measure the model and to make its probabilities mean what they say.

# COMMAND ----------

import pandas as pd

from kglib import Completer, Model
from kglib.example import world

triples = dbutils.widgets.get("triples") or pd.DataFrame(world().train, columns=["head", "relation", "tail"])
model = Completer(spark).fit(triples, path=dbutils.widgets.get("run"))
valid = model.run.model.summary["valid"]
print(
    f"{valid['hits@1']:.0%} of held-out answers are ranked first; by popularity, {valid['popularity']['hits@1']:.0%}."
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Fill the gaps
# MAGIC The result is a Spark DataFrame, with the likeliest facts first. `accepted` marks those that are safe to load,
# MAGIC and `implied` those that only restate stored facts.

# COMMAND ----------

predictions = model.predict()
columns = ["head", "relation", "tail", "probability", "accepted", "evidence"]
new_facts = predictions.where("not implied")
display(new_facts.select(columns).limit(100))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Ask a question
# MAGIC Any one part may be `?`. A later session needs only the run's folder.

# COMMAND ----------

loaded = Model.load(spark, dbutils.widgets.get("run"))
for row in new_facts.take(1):
    for answer in loaded.ask(row["head"], row["relation"], "?", top=3):
        print("stored" if answer.stored else f"{answer.probability:.0%}", answer.text, answer.evidence, sep="\n  ")

# COMMAND ----------

# MAGIC %md
# MAGIC ## The report

# COMMAND ----------

report = model.report(predictions=predictions)
displayHTML(report.read_bytes().decode())
