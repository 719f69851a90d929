"""The kinds of evidence for a fact, one module each."""
