"""Reads triples, queries and labels from files and tables. `sources` is the way in."""
