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
- mode: kernel_compile
  component: inductor
  says: ["~((fails|raises|crashes|breaks|asserts)) ((in|inside|with|under)) Inductor", "~Inductor ((fails|raises|crashes))"]
- mode: kernel_compile
  component: nvrtc
  says: ["~((jit rawkernel|cupyx jit))"]
  beside: ["~((compile|transpile))"]
# The function runs and its derivative does not, or the error is one that a caller's mistake does not raise.
- mode: ad_unsupported
  component: autodiff
  says: &derivative
    - ~((gradient|grad|derivative|Hessian|Jacobian|vjp|jvp|jacrev|jacfwd|pullback)) ((of|through)) ... ((fails|raises|throws|errors))
    - ~((differentiating|backpropagating|backward pass|double backward)) ... ((fails|raises|throws|errors))
    - ~((cannot|can't|fails to|unable to)) ((differentiate|be differentiated|backpropagate))
  beside:
    - ((AssertionError|NotImplementedError|INTERNAL ASSERT FAILED|MethodError|UndefRefError|has no field))
    - ~((forward|forward pass|primal|function itself)) ((works|runs|is fine|succeeds))
- mode: ad_unsupported
  component: autodiff
  says: ["~((works|runs|is fine)) ((and|but)) ((jacfwd|jacrev|jvp|vjp|grad|hessian|its gradient|the gradient)) ((does not|doesn't|fails))"]
# What NumPy or SciPy takes and CuPy does not.
- mode: unsupported_op
  component: array
  says: ["~((NumPy|SciPy)) ((accepts|allows|supports|handles|takes|has))", "~((works|fine|allowed)) ((in|with)) ((NumPy|SciPy))"]
  beside: ["~((CuPy|cupyx))"]
