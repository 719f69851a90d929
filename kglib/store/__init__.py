"""The run folder, the nightly store and their locks."""
