"""The user's schema: OWL, RDFS, SHACL and Freebase's own, as rules that facts are checked against.

`translation` turns axioms into `rules` when a graph is ingested. In tasks, `checks` test facts against the mapped
index, and `enforcing` marks the results of jobs. `mining` proposes a schema for a graph that has none.
"""
