"""What a graph says of an entity besides its facts: texts, their words and vectors, numbers, dates and types."""
