# Wrappers and last words. They decide only where nothing says more.

- mode: ad_unsupported
  component: autodiff
  says: [torch._dynamo.exc.Unsupported, "^Unsupported:"]
  beside: [try/except, Observed exception, autograd.Function, Tensor.backward, requires_grad_]
- mode: unsupported_op
  component: inductor
  says:
    - torch._dynamo.exc.((Unsupported|UserError))
    - ((MissingOperatorWithoutDecomp|MissingOperatorWithDecomp|UnsupportedOperatorException))
    - ((DataDependentOutputException|DynamicOutputShapeException|GuardOnDataDependentSymNode))
    - "^Unsupported: "
    - ((FailOnRecompileLimitHit|RecompileLimitExceeded|UncapturedHigherOrderOpError|UnsupportedFakeTensorException))
- mode: wrong_result
  component: xla
  says: [Results do not match the reference]
  beside: [All algorithms tried for]
- mode: unsupported_op
  component: cudnn
  says: [Failed to determine best cudnn convolution algorithm, All algorithms tried for ... failed]

- mode: kernel_compile
  component: inductor
  says:
    - ((InductorError|CppCompileError|CUDACompileError|InvalidCxxCompiler|NoValidChoicesError))
    - ((LoweringException|BackendCompilerFailed|InternalTorchDynamoError))
    - backend=inductor raised
    - torch._inductor.exc.
    - ((XBLOCK|YBLOCK|RBLOCK|R0_BLOCK)) too large
    - increase TRITON_MAX_BLOCK
    - ((torch._dynamo.exc.TorchRuntimeError|Dynamo failed to run FX node|ConstraintViolationError))
- mode: kernel_compile
  component: gpucompiler
  says: ["^ERROR: ", LLVM error]
  beside:
    - GPUCompiler...src((/|))((rtlib|irgen|jlgen|driver|optim|mcgen|validation)).jl
    - CUDAnative...compiler((/|))((irgen|driver|validation)).jl
- mode: kernel_compile
  component: triton
  says: [Error, Assertion]
  beside: ["triton((/|))compiler((/|))((compiler|code_generator)).py"]
- mode: kernel_compile
  component: triton
  says: ["Error:"]
  beside: ["pallas((/|))triton((/|))lowering.py"]
- mode: kernel_compile
  component: xla
  says: ["RuntimeError: ((INTERNAL|UNKNOWN)):"]
  beside: [in backend_compile]
- mode: kernel_compile
  component: xla
  says: ["LLVM ERROR:"]
  library: jax
- mode: kernel_compile
  component: unknown
  says: ["LLVM ERROR:", Error building extension]

- mode: unsupported_op
  component: xla
  named: true
  says: ["^UNIMPLEMENTED:", "Error: UNIMPLEMENTED:"]
- mode: unsupported_op
  component: array
  says: [NotImplementedError, Unsupported type, is not supported]
  beside: [((site|dist))-packages((/|))cupy, cupy((/|))core]
- mode: unsupported_op
  component: array
  says: ["module cupy((|.linalg|.fft|.random)) has no attribute"]
  unless: ["has no attribute ((_core|_cupyx|cuda|ndarray|Raw))"]
- mode: unsupported_op
  component: array
  says: ["no method matching ...((CuArray|CuSparse|CuMatrix|CuVector|CuPtr))"]

- mode: bad_param
  component: xla
  says: ["((Xla|Jax))RuntimeError: INVALID_ARGUMENT"]

- mode: environment
  component: xla
  says:
    - Unable to initialize backend ((cuda|gpu))
    - Unknown backend((:|)) ((gpu|cuda))
    - Backend ((cuda|gpu)) failed to initialize
    - No visible GPU devices
- mode: environment
  component: unknown
  named: true
  says:
    - cannot open shared object file
    - DLL load failed
    - "undefined symbol:"
    - ((has the wrong size, try recompiling|may indicate binary incompatibility|compiled using NumPy 1.x cannot be run))
    - version GLIBC...not found
    - No module named ((cupy|jaxlib|triton|nvidia))
    - partially initialized module ((jax|cupy|torch))
    - "Error: ...((CuPy|jaxlib|Triton|CUDA|cuDNN|NCCL)) ((is not installed|not installed|must be installed|is required))"
    - module jaxlib... has no attribute
    - module cupy has no attribute ((_core|_cupyx|cuda|ndarray|Raw))
    - operator ((torchvision|torchaudio))::... does not exist
    - Couldn't load custom C++ ops
    - ((Failed building wheel for|No matching distribution found for)) ((cupy|jax|torch|triton))
    - ((Failed to precompile|Error building)) ((CUDA|cuDNN|CuArrays|LuxCUDA|NNlibCUDA))
    - ((specified module|specified procedure)) could not be found
    - ~module numpy has no attribute ((AxisError|ComplexWarning|bool|int|float|object|typeDict|exceptions|dtypes))
    - ((was removed in the NumPy 2|numpy.core.multiarray failed to import|_ARRAY_API not found))

- mode: device_fault
  component: cuda_runtime
  named: true
  says:
    - Blas ((GEMM|SGEMM|xGEMM|xGEMMBatched|GEMV)) launch failed
    - cuDNN launch failure
    - failed to ((launch CUDA kernel|synchronize the stop event))
    - ((could not|failed to)) synchronize on CUDA
    - Failed to complete all kernels launched on stream
    - ((Unable|Failed)) to launch ((fft|gemm|triangular solve))
- mode: out_of_memory
  component: allocator
  says: [": out of memory", ^out of memory, RESOURCE_EXHAUSTED,
         "((not enough|insufficient)) ((GPU|device|CUDA)) memory"]
  unless: ["GPU memory?"]

- mode: wrong_result
  component: unknown
  says:
    - Tensor-likes are not ((close|equal))
    - Scalars are not ((close|equal))
    - Not equal to tolerance
    - Arrays are not ((almost |))equal
    - Jacobian mismatch for output
    - Jacobian computed with forward mode mismatch
    - "((Mismatched elements|Greatest absolute difference|Max absolute difference)):"
    - Function ...Backward... returned nan values
    - invalid value (nan) encountered in
    - "^Expression: ...((≈|isapprox))"

- mode: timeout
  component: unknown
  says:
    - DEADLINE_EXCEEDED
    - "Failed: Timeout"
    - ((Timed out initializing process group|Socket Timeout|client socket has timed out|RendezvousTimeoutError))
    - Timed out after ... waiting for clients
    - Timed out waiting ...ms for
- mode: timeout
  component: xla
  says: [Termination timeout for ... exceeded, thread has been waiting for ... may be stuck]
- mode: crash
  component: xla
  says: ["xla/...((Check failed|Non-OK-status))"]
- mode: crash
  component: xla
  says: ["] Check failed:", "] Non-OK-status:"]
  beside: ["xla::", ~jax, ~jaxlib, ~XLA, ~HLO]
- mode: crash
  component: triton
  says: [Segmentation fault, (core dumped)]
  beside: ["~Triton kernel", "~tl.((dot|sum|load|store))", "triton((/|))((compiler|runtime))", "triton::"]
- mode: crash
  component: unknown
  traced: true
  says:
    - Segmentation fault
    - ~((SIGSEGV|SIGABRT|SIGBUS|SIGILL|SIGFPE))
    - (core dumped)
    - Fatal Python error
    - Windows fatal exception
    - EXCEPTION_ACCESS_VIOLATION
    - ReadOnlyMemoryError
    - "0xC0000005"
    - ~exit ((code|status)) ((139|134|1073741819))
    - terminate called ((after throwing|without an active))
    - ((double free or corruption|stack smashing detected|corrupted size vs. prev_size|corrupted double-linked list))
    - ((free|munmap_chunk|malloc))():((invalid|corrupted))
    - "] Check failed:"
    - "signal (6): Abort"
    - "((Floating point exception|Illegal instruction: 4|exit code -11|exitcode: -11|exitcode: -6|0xC0000409))"
    - "^((Bus error|Abort trap|Unreachable reached at))"
    - "((.cpp|.cc|.h)):...Assertion ... failed"
