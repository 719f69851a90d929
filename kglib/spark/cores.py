"""How many cores an application will have, for sizing its work."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Spark and many sites set a limit on executors that no cluster reaches. Work is then planned for a middling cluster.
NO_REAL_LIMIT = 1000
ASSUMED_EXECUTORS = 32


def planned_cores(spark: SparkSession) -> int:
    """The cores that the application has or may ask for. Small work should still make fewer tasks than this.

    `defaultParallelism` counts only the executors of the moment, and dynamic allocation adds executors only for tasks
    that wait: an application that makes a task for each core that it has never grows.
    """
    context = spark.sparkContext
    if str(context.master).startswith("local"):
        return context.defaultParallelism
    conf = dict(context.getConf().getAll())
    executors = context._jsc.sc().getExecutorIds().size()
    return cores_allowed(conf, context.defaultParallelism, executors)


def cores_allowed(conf: dict[str, str], present_cores: int, present_executors: int) -> int:
    """The cores that these Spark properties allow, and at least those of the present executors."""
    if "spark.default.parallelism" in conf:
        return int(conf["spark.default.parallelism"])
    if conf.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        limit = int(conf.get("spark.dynamicAllocation.maxExecutors", NO_REAL_LIMIT))
        executors = limit if limit < NO_REAL_LIMIT else ASSUMED_EXECUTORS
    else:
        autoscaling_limit = conf.get("spark.databricks.clusterUsageTags.clusterMaxWorkers")
        executors = int(autoscaling_limit or conf.get("spark.executor.instances", "0"))
    cores_each = int(conf.get("spark.executor.cores", present_cores // max(1, present_executors)))
    planned = executors * cores_each
    if "spark.cores.max" in conf and conf.get("spark.master", "").startswith("spark:"):
        most = int(conf["spark.cores.max"])
        planned = min(planned or most, most)
    return max(present_cores, planned)
