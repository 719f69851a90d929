"""The report and the review page. Each is one HTML file that loads nothing; `kglib.workflows` gathers their rows."""
