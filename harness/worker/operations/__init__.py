"""Checks each operation that the candidate runs, on the inputs that it got, against float64 on the CPU.

A library's module defines `watching(attempt, program, checker)`. That context manager gives the program to run, and
hands the calls that it sees to the checker.
"""
