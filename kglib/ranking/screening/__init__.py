"""Cheap screens that pass to the full model only the facts and gaps that may matter."""
