# For reports with an error that no rule knows: what the reporter saw around it. Only triage reads these.

- mode: crash
  component: unknown
  says: ["~((segfault|seg fault))"]
- mode: unsupported_op
  component: array
  named: true
  says:
    - ~((CUDA|GPU|CuPy|CuArray|cuDNN)) ((|kernel |version |backend ))((does not|doesn't)) ((support|implement|have|accept))
    - ~((unsupported|not supported|not implemented|missing)) ((on|in|by|for|from)) ((|the ))((CUDA|GPU|CuPy|CuArray))
  unless: [~feature request]
- mode: kernel_compile
  component: inductor
  says: ["~((in|under|with)) torch.compile", "~torch.compile ((fails|raises|crashes|errors))"]
  beside: ["~((eager|without compile|without torch.compile|uncompiled))"]
- mode: environment
  component: unknown
  says: ["module ((jax|flax|optax|cupy|torch))... has no attribute", "cannot import name ... from ((jax|flax|cupy|torch))"]
  beside: ["~((upgrade|update|downgrade|bump|requirements|fresh install|version mismatch|incompatible))"]
