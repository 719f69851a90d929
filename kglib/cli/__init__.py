"""The `kglib` command. Jobs import Spark only when they run, so that `ask` and `--help` start quickly."""

import logging
import os
import sys

import click

from kglib.cli import answering, constraints, deploy, learning, nightly, psl
from kglib.failures import describe_failure


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="kglib")
def jobs() -> None:
    """Find the missing and the wrong facts of a knowledge graph."""


COMMANDS: list[click.Command] = [
    learning.run,
    learning.ingest,
    learning.train,
    learning.evaluate,
    answering.predict,
    answering.score,
    answering.audit,
    answering.rules,
    constraints.constraints,
    answering.export,
    answering.ask,
    answering.about,
    answering.settings,
    psl.psl,
    nightly.nightly,
    nightly.rollback,
    deploy.doctor,
    deploy.pack,
]
for command in COMMANDS:
    jobs.add_command(command)


def main(arguments: list[str] | None = None, entry: click.Command = jobs) -> None:
    """Run one job. A failure ends in one sentence and its exit code; `KGLIB_DEBUG=1` shows the stack instead."""
    log = logging.getLogger("kglib")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    debugging = bool(os.environ.get("KGLIB_DEBUG"))
    if not debugging:
        # Py4J logs a stack for each call that Ctrl-C cuts short, on the root logger if that has no handler.
        logging.basicConfig(handlers=[logging.NullHandler()])
    try:
        exit_code = entry.main(arguments, prog_name="kglib", standalone_mode=False)
    except click.ClickException as mistake:
        mistake.show()
        exit_code = mistake.exit_code
    except (Exception, KeyboardInterrupt) as error:
        if debugging:
            raise
        cause = error.__context__ if isinstance(error, click.Abort) else None  # Click's name for Ctrl-C and EOFError
        message, exit_code = describe_failure(cause or error)
        click.echo(f"kglib: {message}", err=True)
    sys.exit(exit_code or 0)
