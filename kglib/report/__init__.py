"""The HTML report: one file with no script, which loads nothing. `kglib.workflows.reporting` gathers what it shows."""
