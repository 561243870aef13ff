"""Triage, explain, shrink, export and bisect. Each drives the engine; none has a runner of its own."""
