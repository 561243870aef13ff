library: script
command: [python, call.py]
