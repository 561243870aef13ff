"""The far side: the only code that imports a GPU library.

It needs the standard library, NumPy and the library under test, and nothing else of ours, so that it
runs as it is inside an old release's environment.
"""
