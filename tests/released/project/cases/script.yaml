library: script
inputs:
  x: {shape: [3]}
env: {FILLING: given}
command: [sh, script.sh]
