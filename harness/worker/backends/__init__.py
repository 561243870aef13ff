"""One small file per library. Each defines `backend()`, which returns a `Backend`."""
