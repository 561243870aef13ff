library: cupy
tags: healthy
inputs:
  x: {shape: [2, 3]}
gradient: {wrt: [x, module.w], order: 1, mode: reverse, check: true}
code: |
  def prepare(rng, x):
      return {"shift": rng.normal(size=x.shape).astype(x.dtype)}

  def build(xp):
      return {"w": xp.arange(1, 4, dtype="float32")}

  def model(x, shift, module, seed):
      return x * module["w"] + shift + seed

  def vjp(cotangent, x, module):
      return {"x": cotangent * module["w"], "module": {"w": (cotangent * x).sum(axis=0)}}
