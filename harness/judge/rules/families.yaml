# Errors whose exact words no rule knows, told by their general wording and by where they were raised.
# Each needs evidence beyond the words, so that an ordinary mistake stays unknown.

- mode: environment
  component: cuda_runtime
  named: true
  says: &raised ["Error:", "Exception:", ^AssertionError]
  raised_in:
    - torch((/|))cuda((/|))__init__.py...((_lazy_init|_check_capability))
    - cupy((/|))_environment.py
    - cupy((/|))__init__.py...<module>
    - CUDA((/|))...src((/|))initialization.jl
- mode: environment
  component: xla
  named: true
  says: *raised
  raised_in: ["xla_bridge.py...((backends|_init_backend|_check_cuda_versions|make_gpu_client))", jax_plugins]
- mode: environment
  component: cudnn
  says: *raised
  raised_in: ["backends((/|))cudnn((/|))__init__.py...in _init"]
- mode: environment
  component: cuda_runtime
  named: true
  says: ["((Import|Init))Error: ...((CUDA|cuDNN|cuBLAS|NCCL|NVIDIA))"]
  unless: [cannot import name]
- mode: environment
  component: unknown
  says: ["((Import|ModuleNotFound|Attribute))Error:"]
  raised_in: ["-packages((/|))((jax|flax|optax|chex|cupy|torch|triton))...in <module>"]

# Nobody types these names: one package has outgrown another.
- mode: environment
  component: unknown
  says:
    - module jax.((_src|api_util|core|interpreters|lib|util|extend|experimental|tree_util))... has no attribute
    - cannot import name ... from ((jax._src|jax.interpreters|jax.lib|jaxlib|torch._))

- mode: kernel_compile
  component: triton
  says: &verifier
    - ^((Operand is null|Instruction does not dominate all uses|Broken module found|Invalid InsertValueInst))
    - "error: ... op ((requires|operand|result|failed to verify|expected|using value defined))"
  beside: [~Triton, ~Pallas, "#ttg.", "!tt.ptr"]
- mode: kernel_compile
  component: xla
  says: *verifier
  beside: [~JAX, ~XLA, ~jaxlib, RuntimeError]
- mode: kernel_compile
  component: nvrtc
  says: *raised
  raised_in: ["cupy((/|))cuda((/|))compiler.py", "cupyx((/|))jit((/|))_compile.py"]
# The C++ front end's diagnostics, quoted without their file and line.
- mode: kernel_compile
  component: nvrtc
  says:
    - no operator ... matches these operands
    - ((no|more than one)) instance of ((overloaded function|function template|constructor)) ... matches the argument list
    - no suitable ((conversion function|user-defined conversion|constructor)) ... exists
    - "error: identifier ... is undefined"
  beside: [~CuPy, ~NVRTC]
- mode: kernel_compile
  component: inductor
  says: *raised
  raised_in: ["_inductor((/|))((codegen|lowering|scheduler|ir.py|graph.py|codecache|compile_fx|fx_passes|select_algorithm))",
              "/torchinductor_....py...in <module>"]
- mode: kernel_compile
  component: triton
  says: *raised
  raised_in: ["triton((/|))((compiler|language|code_gen|runtime/build|backends/nvidia/compiler))"]
- mode: kernel_compile
  component: gpucompiler
  says: *raised
  raised_in: ["packages((/|))GPUCompiler", "CUDAnative...((compiler|jit.jl))", "CUDA...compiler((/|))compilation.jl"]
- mode: kernel_compile
  component: xla
  says: ["((Error|Exception)): ((INTERNAL|UNKNOWN)):", "^INTERNAL:"]
  beside: ["~((compile|compiles|compiling|compilation|compiler|HLO|fusion|LLVM|MLIR|layout|emitter|autotuning))"]
  unless: [CpuCallback, callback error]

- mode: ad_unsupported
  component: autodiff
  says: [NotImplementedError, ^AssertionError]
  raised_in: ["jax...interpreters((/|))((ad|batching)).py", ".py...((_jvp|_transpose|_transpose_rule|_vjp|in backward))"]
# Only a transformation reaches these files, so even an ordinary error there is its failure.
- mode: ad_unsupported
  component: autodiff
  says: ["((Key|Type|Value|Attribute|Index))Error:"]
  raised_in: ["interpreters((/|))ad.py", "jax...custom_((derivatives|transpose)).py"]
- mode: ad_unsupported
  component: autodiff
  says: *raised
  raised_in: ["Enzyme((/|))...src((/|))((compiler|rules|absint|typetree|errors))", "Zygote((/|))...compiler((/|))((reverse|emit))"]
# Julia's tangents and dual numbers reach a function that has no method for them.
- mode: ad_unsupported
  component: autodiff
  says:
    - no method matching ...((ForwardDiff.Dual|Zygote.Pullback|Zygote.OneElement|ChainRulesCore.|Tangent{|NoTangent|ZeroTangent))
    - no method matching ...((TrackedArray|TrackedReal|Thunk{|Duplicated{))
# A tracer reaches code that needs a concrete array.
- mode: ad_unsupported
  component: autodiff
  says: ["Error: ...((DynamicJaxpr|JVP|Batch|Linearize|Jaxpr))Tracer"]
- mode: ad_unsupported
  component: autodiff
  says: ["ERROR: ((|LoadError: ))((MethodError|type ... has no field|UndefRefError))"]
  raised_in: ["((Zygote|ChainRules|Enzyme|Mooncake|Tracker|ReverseDiff))((/|))...src"]
  unless: ["no method matching ...((CuArray|CuSparse))"]

- mode: ad_unsupported
  component: autodiff
  says:
    - "NotImplementedError: ...((derivative|differentia|JVP|VJP|gradient|autograd|backward|autodiff|transpose rule))"
    - "Error: ...((derivative|differentia|JVP|VJP|autodiff))...((not supported|not implemented|not yet|unsupported))"
    - "Error: ...((cannot|can't|unable to)) ((differentiate|backpropagate|take the gradient|compute the gradient))"
    - "Error: ...is not differentiable"
    - "Error: ...((inside of vmap|under vmap|vmap over|vmap fallback|vmapped over|forward AD|functorch transform))"
    - "Error: ...((not infinitely differentiable|higher order derivatives|that requires grad|marked as ready twice))"

- mode: unsupported_op
  component: xla
  named: true
  says: ["((Xla|Jax))RuntimeError: ...((unsupported|not supported|not implemented|does not support))"]
- mode: unsupported_op
  component: cudnn
  says: &refused
    - NotImplementedError
    - "((Error|Exception)): ...((not supported|unsupported|not implemented|unimplemented|not yet|not currently))"
    - "((Error|Exception)): ...((does not support|doesn't support|only support|supports only|only implemented))"
    - "((Error|Exception)): ...only ... ((is|are)) ((|currently ))((supported|implemented))"
  raised_in: ["((_src|lib|libs|cupy|cupyx))((/|))cudnn"]
  unless: &ordinary
    - unsupported operand type
    - not supported between instances
    - ((object|type)) ((does not|doesn't)) support
    - ((do|does)) not support ((|in-place ))item assignment
    - ((unsupported format string|unsupported pickle protocol|UnsupportedOperation:))
    - is missing the required forward
    - _forward_unimplemented
- mode: unsupported_op
  component: xla
  says: *refused
  beside: [mosaic_gpu]
  unless: *ordinary
- mode: unsupported_op
  component: triton
  says: *refused
  raised_in: [pallas, "-packages((/|))triton"]
  unless: *ordinary
- mode: unsupported_op
  component: array
  named: true
  says: *refused
  raised_in: ["-packages((/|))((jax|torch|cupy|flax))", "cupy((|x))/", "packages((/|))((CUDA|GPUArrays|CuArrays|NNlib))"]
  unless: *ordinary
- mode: unsupported_op
  component: array
  named: true
  says:
    - "NotImplementedError: ...((support|implemented))"
    - "((Error|Exception)): ...((not supported|unsupported|not implemented|unimplemented|not yet|not currently))"
    - "((Error|Exception)): ...((does not support|doesn't support|only support|supports only|only implemented))"
    - "((Error|Exception)): ...only ... ((is|are)) ((|currently ))((supported|implemented))"
  beside: ["~((GPU|GPUs|CUDA|cuDNN|cuBLAS|cuSOLVER|cuSPARSE|cuFFT|CuPy|cupyx|CuArray|CuArrays|Triton|Pallas))"]
  unless: *ordinary
- mode: unsupported_op
  component: array
  says:
    - "MethodError: ...((CuArray|CuSparse|CuMatrix|CuVector))...is ambiguous"
    - "NotImplementedError: ...((not supported|unsupported|not yet supported|currently supported|not support|only support))"
    - "TypeError: Unsupported type <class"
    - module cupyx... has no attribute
    - cannot import name ... from cupy
    - "Error: ...((requires|only supported on|only supports)) ...((compute capability|sm80|sm90))"

# An operator's CUDA kernel met a case that it was not written for.
- mode: unsupported_op
  component: array
  named: true
  says: ["INTERNAL ASSERT FAILED at ...native((/|))((cuda|cudnn|sparse/cuda|transformers/cuda))"]

- mode: device_mismatch
  component: array
  says:
    - "Error: ...((expected|must|should|mismatch))...((cuda:|device cuda|on cuda|on GPU))...cpu"
    - "Error: ...((expected|must|should|mismatch))...cpu...((cuda:|device cuda|on cuda|on GPU))"
  unless: [device string, "one of"]

- mode: device_mismatch
  component: array
  says: ["is not a numpy array", "Expected Ptr<cv::UMat>", "expected np.ndarray (got ndarray)"]
  beside: [~CuPy]
- mode: device_mismatch
  component: array
  says: ["Error: ...((the same device|same device type))"]
  unless: [same device mesh]

- mode: bad_param
  component: cudnn
  says: ["ValueError:"]
  raised_in: ["_src((/|))cudnn"]
- mode: bad_param
  component: cuda_runtime
  named: true
  says: ["Error: ...((CUDA|cuDNN|cuBLAS|cuSOLVER|cuSPARSE|cuFFT|NCCL))...((invalid|must be|out of range))"]
  unless: [invalid literal, invalid syntax, Invalid device string]
