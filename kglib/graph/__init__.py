"""The index of a graph: names, edges, samples and splits."""
