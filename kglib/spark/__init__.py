"""All that runs work on Spark. It knows nothing of graphs.

Starting: `options` reads the spark-submit command line, `defaults` completes it (with `jars`, `environment` and
`machine`), and `session` starts the driver here (with `java`, `jvm`, `class_archive` and `daemon`), unless
`cluster_mode` submits it elsewhere. Working: `engine` chooses between Spark and this process, `table` and `tasks` run
functions on either, `cores` sizes the work, `shipping` and `files` bring code and data to it, and `progress` shows it.
"""
