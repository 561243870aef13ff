"""What an attempt can do in place of a plain run. Each module defines `perform(attempt)`."""
