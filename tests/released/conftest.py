# These cases are data, and several fail on purpose.
collect_ignore_glob = ["*"]
