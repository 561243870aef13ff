"""Whether two sets of arrays agree. `check.check` is the way in.

It needs the standard library and NumPy alone, so that the controller, a worker in an old release's environment and an
exported script all run the same source.
"""
