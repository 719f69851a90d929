"""The templates of both pages. Every value passes through Jinja's escaping, so names stay text."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined


def environment() -> Environment:
    """A new one, to which a page adds its own filters."""
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def written_now() -> str:
    """The time, as a page's header gives it."""
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
