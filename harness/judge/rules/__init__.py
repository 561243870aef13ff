"""The rules that tag a failure, as YAML, and what reads and matches them."""
