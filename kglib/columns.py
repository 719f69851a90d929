"""Column names that every package shares."""

PARTS = ("head", "relation", "tail")  # of a fact, and the first columns of every table of facts
