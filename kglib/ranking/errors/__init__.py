"""The error detector: trees that learn, on the user's own graph, to tell stored facts from planted errors."""
