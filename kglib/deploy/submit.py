"""`spark-submit.sh [spark-submit options --] JOB [job options]`."""

import os
import shlex
import sys

import click

from kglib.cli import jobs, main
from kglib.spark.options import SubmitOptions


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Spark's options, and the job with its own. A `--` that follows the job's name belongs to the job."""
    if arguments and arguments[0].startswith("-") and "--" in arguments:
        cut = arguments.index("--")
        return arguments[:cut], arguments[cut + 1 :]
    return [], arguments


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False, hidden=True)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def launch(context: click.Context, arguments: tuple[str, ...]) -> None:
    """Run the job with this process as its driver, or submit it in cluster mode."""
    spark_arguments, job = split_arguments(list(arguments))
    options = SubmitOptions.parse(spark_arguments)
    if not spark_arguments and job and job[0].startswith("--") and job[0] not in ("--help", "--version"):
        raise click.UsageError("Put `--` between Spark's options and the job, as in `--master yarn -- run`.")
    if not (options.in_cluster_mode and job and job[0] in jobs.commands):
        # A driver on this machine is this process, which starts a JVM with these options if the job needs one.
        if spark_arguments:
            os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join([*spark_arguments, "pyspark-shell"])
        main(job)
    # --help and a misspelt option are answered here, not in a container's log.
    jobs.commands[job[0]].make_context(job[0], job[1:], parent=context)
    from kglib.spark.cluster_mode import submit

    submit(options, job)


if __name__ == "__main__":
    main(["--", *sys.argv[1:]], launch)
