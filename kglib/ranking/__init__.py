"""Ranks candidates by their signals, and gives them probabilities and evidence. `answers` is the way in."""
