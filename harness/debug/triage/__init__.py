"""Read a pasted bug report. Nothing in a report is ever executed."""
