"""The record of a run, its history, and one renderer per format."""
