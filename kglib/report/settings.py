"""The settings of the review page."""

from pydantic import Field

from kglib.config import Section

MOST_ITEMS = 50_000  # the driver and the browser hold them all


class ReviewSettings(Section):
    """What `review.html` offers."""

    predictions: int = Field(default=3000, ge=0, le=MOST_ITEMS)
    """The most predictions that are listed on their merit."""

    suspects: int = Field(default=1500, ge=0, le=MOST_ITEMS)
    """The most suspects that are listed on their merit."""

    sample: int = Field(default=30, ge=0, le=1000)
    """The most rows drawn at random from each tenth of probability, of each list; twice that for likely predictions."""
