"""`write_report(model, metrics, predictions, seconds)`, which is `Model.report` as a function."""

from kglib.api import Model

write_report = Model.report
