"""The pytest side: selecting cases, running them as items, and recording the results."""
