library: cupy
inputs:
  x: {shape: [2]}
code: |
  def model(x, target):
      if target.role == "candidate":
          raise RuntimeError("the widget came loose")
      return x
expect: {mode: exception, component: unknown, phase: forward, role: candidate, match: widget .* loose, device: any}
