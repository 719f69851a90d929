"""The documented address of the `psl` job."""
