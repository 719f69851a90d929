"""`doctor` and `pack`."""

from collections.abc import Callable
from pathlib import Path

import click

from kglib.cli.options import job_session, settings_options
from kglib.failures import describe_failure


@click.command()
@click.option("--triples", metavar="PATH", help="Count this graph's facts, and estimate what it needs.")
@click.option("--facts", type=click.IntRange(min=1), metavar="N", help="Estimate what a graph of N facts needs.")
@click.option("--out", default=".", metavar="DIR", help="Where the job will write; by default the working folder.")
@settings_options
def doctor(triples: str | None, facts: int | None, out: str, conf: str | None, overrides: dict[str, str]) -> None:
    """Check Java, jars, executors, disk and write access before a long job."""
    from kglib.deploy.probe import probe
    from kglib.deploy.sizing import describe, estimate
    from kglib.io.locations import locate
    from kglib.settings import load_settings

    if triples and facts:
        raise click.UsageError("Give --triples or --facts, not both.")
    settings = load_settings(conf, overrides)
    exit_codes = []

    def report(subject: str, check: Callable[[], str]) -> None:
        try:
            click.echo(f"ok      {subject:<12} {check()}")
        except Exception as error:
            message, exit_code = describe_failure(error)
            click.echo(f"FAILED  {subject:<12} {message}")
            exit_codes.append(exit_code)

    with job_session() as spark:
        from kglib.deploy import doctor as checks  # slow, so a missing Java is told first

        report("driver", lambda: checks.describe_driver(spark))
        report("GraphFrames", lambda: checks.check_graphframes(spark))
        hosts = checks.survey_hosts(spark)
        report("packages", lambda: checks.check_packages(hosts, probe()))
        report("storage", lambda: checks.check_storage(spark, locate(out, spark)))
        if triples:
            facts = checks.count_facts(spark, triples, settings, locate(out, spark))
        cluster = checks.describe_cluster(spark, hosts)
        needs = estimate(facts, cluster) if facts else None
        report("room", lambda: checks.check_room(hosts, needs, checks.overhead_limit(spark)))
        if needs:
            click.echo(f"\nA rough estimate for {facts:,} facts on {cluster.cores} cores:")
            for subject, text in describe(needs).items():
                click.echo(f"  {subject:<7} {text}")
    if exit_codes:
        raise click.exceptions.Exit(exit_codes[0])


@click.command()
@click.option("--out", type=Path, default="kglib-environment.tar.gz", show_default=True, metavar="FILE")
@click.option("--python", metavar="PATH", help="The nodes' Python of this minor version, if it is not on their PATH.")
def pack(out: Path, python: str | None) -> None:
    """Pack kglib and its dependencies for a cluster's nodes."""
    from kglib.deploy.sizing import format_bytes
    from kglib.spark.environment import pack_environment

    pack_environment(out, python)
    size = format_bytes(out.stat().st_size)
    click.echo(f"Wrote {size}. Give spark-submit.sh the option --archives '{out}#environment'.")
