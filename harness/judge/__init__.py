"""Pure functions from attempts to diffs, tags and verdicts."""
