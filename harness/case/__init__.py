"""Case files: their schema, the strict loader, and seeded inputs. Nothing here runs a case's code."""
