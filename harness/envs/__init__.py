"""Python environments with chosen package versions, built by uv and kept in a cache."""
