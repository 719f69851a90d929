"""Reads triples, queries and labels: into Spark DataFrames with `sources`, or into Arrow tables with `local`.

`formats` chooses a parser for each text file, and `splits` runs it over blocks of lines. Whatever has columns gets
their roles from `headers` and its values from `rows`, so a row means the same in every format and engine.
"""
