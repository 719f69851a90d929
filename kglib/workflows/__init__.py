"""The jobs' steps, in order. The arithmetic is in the packages below."""
