"""One module per subcommand. Each imports its work inside `command`, which keeps --help quick."""
