"""Runs a case on the CPU as a GPU would see it. docs/prediction.md says what that can show."""
