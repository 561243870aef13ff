# The status codes of CUDA and its libraries, by name and in words.
# cudaError also covers CUDA_ERROR_. ", ERROR_" is how CUDA.jl prints a code.

- mode: bad_param
  component: cuda_runtime
  named: true
  says:
    - CUDNN_STATUS_((BAD_PARAM|INVALID_VALUE))
    - ((CUBLAS|CUSOLVER|CUSPARSE|CUTENSOR))_STATUS_INVALID_VALUE
    - CUSOLVER_STATUS_((IRS_PARAMS|INVALID_WORKSPACE))
    - CUFFT_((INVALID_VALUE|INVALID_SIZE|INVALID_PLAN|INVALID_TYPE|INCOMPLETE_PARAMETER_LIST|UNALIGNED_DATA|NO_WORKSPACE))
    - CURAND_STATUS_((OUT_OF_RANGE|LENGTH_NOT_MULTIPLE|TYPE_ERROR))
    - ((cuSolver|cuBlas|cuSparse)) invalid value
    - an invalid ((|numeric ))value was used as an argument
    - an unsupported value or parameter was passed to the function
    - "((cuFFT|cuDNN|cuSolver|cuSparse|cuBlas)) ((|error: ))invalid ((size|plan|argument|parameter))"
    - ((cuFFT|cuDNN)) requires ... ((contiguous|size))
    - ((ncclInvalidArgument|ncclInvalidUsage|NCCL_ERROR_INVALID_ARGUMENT|NCCL_ERROR_INVALID_USAGE))
    - NCCL ((error|operation))...invalid ((argument|usage))
    - ((cuDNN|cuBLAS|cuSOLVER|cuSPARSE|cuFFT))...((bad param|illegal value|invalid value|invalid argument|invalid parameter))
    - ((cuBLAS|cuSOLVER|cuSPARSE|cuFFT))...((Parameter|argument)) ... ((is invalid|was incorrect))
    - user specified an invalid transform size
    - "((gpusparse|gpusolver|gpublas))... failed: invalid value"
    - cuFFT plan ... ((mismatch|do not match|could not be created))
    - ((CUFFT_PARSE_ERROR|CUTENSOR_STATUS_INSUFFICIENT_WORKSPACE))
    - CUDNN_BACKEND_...((Check and Set|SetAttribute)) ... ((Correctly|Failed))
- mode: bad_param
  component: cublas
  named: true
  says:
    - On entry to ... parameter number ... had an illegal value
    - at::cuda::blas::... argument ... must be
# LAPACK's way to refuse an argument, which cuSOLVER and MAGMA share.
- mode: bad_param
  component: unknown
  named: true
  says: ["Argument ... ((has|had)) ((|an ))illegal value", "On entry to ((cusparse|cusolver|cublas|magma))"]
# Triton's launcher chose these arguments.
- mode: bad_param
  component: triton
  says: ["Triton Error [CUDA]: invalid argument"]
- mode: bad_param
  component: cuda_runtime
  says:
    - invalid configuration argument
    - too many resources requested for launch
    - too many blocks in cooperative launch
    - named symbol not found
    - ((CUDA error:|CUDA driver error:|CUDA]:)) invalid ((argument|pitch|resource handle|device symbol|value))
    - cuda runtime error (...invalid argument
    - ((cudaError|hipError|, ERROR_))Invalid((Value|Configuration|PitchValue|Symbol|ResourceHandle|Handle|MemcpyDirection))
    - ((cudaError|hipError|, ERROR_))Invalid((DevicePointer|HostPointer|Texture|ChannelDescriptor|ClusterSize|ResourceType))
    - ((cudaError|hipError|, ERROR_))((LaunchOutOfResources|CooperativeLaunchTooLarge|MissingConfiguration|LaunchMaxDepth))
    - ((cudaError|hipError|, ERROR_))((HostMemoryAlreadyRegistered|HostMemoryNotRegistered|AlreadyMapped|NotMapped))
    - ((Grid|Block)) dimensions ((should be non-null|exceed))
    - Number of ((threads|blocks)) ((per block|in x-dimension|in y-dimension|in z-dimension)) exceeds
    - Kernel launch needs more blocks
    - cuda runtime error (((1|7|9|11|701)))
    - ((grid|block|launch)) ((size|dimension|dimensions)) ... exceeds ... ((limit|maximum))
    - Amount of dynamic shared memory exceeds
    - ((CUDA error|THCudaCheck FAIL|CUDA failure|CUDA kernel failed|GPUassert|CUDA runtime error|Failed to launch))...invalid ((argument|value))
    - ((gpu|cuda))((GetLastError|Memcpy|LaunchKernel|Memset))...invalid ((argument|value))
    - CuError(((1|701)),
    - ((cudaError|, ERROR_))((SymbolNotFound|NotFound|PeerAccessAlreadyEnabled|PeerAccessNotEnabled|GraphExecUpdateFailure))
    - "CUDA ((|driver ))error: ((invalid device pointer|invalid copy direction|part or all of the requested memory))"

- mode: unsupported_op
  component: cuda_runtime
  named: true
  says:
    - ((CUBLAS|CUSOLVER|CUSPARSE|CUTENSOR))_STATUS_((NOT_SUPPORTED|MATRIX_TYPE_NOT_SUPPORTED|IRS_NOT_SUPPORTED))
    - CUFFT_NOT_((SUPPORTED|IMPLEMENTED))
    - cuFFT ((only supports|doesn't support))
    - requested functionality is not supported
    - ((cuSolver|cuBlas|cuSparse)) ((|matrix type ))not supported
    - ((data type|dtype)) is not supported for NCCL
    - ((cudaError|hipError|, ERROR_))((NotSupported|NotYetImplemented|UnsupportedLimit|PeerAccessUnsupported|StreamCapture))
    - CUDA ((|driver ))error:((| the)) operation not supported
    - operation not permitted when stream is capturing
    - operation failed due to a previous error during capture
    - peer access is not supported between
    - CUDA ((|runtime ))error...operation not supported
    - Cannot ... during CUDA graph capture
    - ((cudaErrorCapturedEvent|CURAND_STATUS_DOUBLE_PRECISION_REQUIRED|CUDNN_STATUS_DEPRECATED))
    - ((legacy stream depend on a capturing|event last recorded in a capturing stream|Failed to capture gpu graph))
    - cudaStreamCaptureStatusInvalidated
    - "Error: ...((used|not supported|not allowed|not permitted)) during ((|graph |stream ))capture"

- mode: unsupported_op
  component: cublas
  says: [the requested feature is not supported]
  beside: [CUBLASError]

- mode: environment
  component: cuda_runtime
  named: true
  says:
    - ((CUDNN|CUBLAS|CUSOLVER|CUSPARSE|CURAND|CUTENSOR))_STATUS_((NOT_INITIALIZED|ARCH_MISMATCH|LICENSE_ERROR))
    - CUSOLVER_STATUS_INVALID_LICENSE
    - CURAND_STATUS_((INITIALIZATION_FAILED|VERSION_MISMATCH))
    - CUFFT_((SETUP_FAILED|INVALID_DEVICE|LICENSE_ERROR|MISSING_DEPENDENCY))
    - ((cuSolver|cuBlas|cuSparse)) architecture mismatch
    - an absent device architectural feature is required
    - "cuDNN error: CUDNN_STATUS_SUCCESS"
    - ((cudaError|hipError|, ERROR_))((InitializationError|NotInitialized|DevicesUnavailable|DeviceUnavailable|InvalidDevice))
    - ((cudaError|hipError|, ERROR_))((OperatingSystem|SharedObject|StartupFailure|IncompatibleDriverContext|Mps))
    - ((cudaError|hipError|, ERROR_))((SoftwareValidityNotEstablished|DeviceAlreadyInUse|NotPermitted))
    - CUDA ((|driver ))error:((| the)) initialization error
    - invalid device ((ordinal|function))
    - busy or unavailable
    - OS call failed or operation not supported on this OS
    - the library was not initialized
    - cudaError((TooManyPeers|MapFailed|MapBufferObjectFailed|FileNotFound))
    - "CUDA ((|driver ))error: ((operation not permitted|peer mapping resources exhausted|shared object|mapping of buffer))"
    - cuFFT library failed to initialize

- mode: timeout
  component: nccl
  says:
    - Watchdog caught collective operation timeout
    - ((ncclTimeout|NCCL timeout))
    - Timeout at NCCL work
    - NCCL operations have failed or timed out
    - NCCL communicator was aborted
    - NCCL ... watchdog got stuck
    - NCCL communicator ... ((Socket Timeout|wait timeout))
    - WorkNCCL(... before timing out
- mode: timeout
  component: cuda_runtime
  says: [the launch timed out and was terminated, ((cudaError|ERROR_))LaunchTimeout, CUDA_ERROR_TIMEOUT]

- mode: environment
  component: nccl
  says:
    - nccl((UnhandledCudaError|SystemError|InternalError|RemoteError))
    - NCCL_ERROR_((UNHANDLED_CUDA_ERROR|SYSTEM_ERROR|INTERNAL_ERROR|REMOTE_ERROR))
    - NCCL ((error|operation))...((unhandled cuda error|unhandled system error|internal error|remote process exited))
    - ((Distributed package doesn't have NCCL built in|ProcessGroupNCCL is only supported with GPUs))
    - Duplicate GPU detected
    - "NCCL error ((in|1|2|3)):"
    - NCCL operation ... failed

# Mostly a driver that was updated or suspended under a running system.
- mode: environment
  component: driver
  says:
    - ((cudaError|hipError|, ERROR_))Unknown
    - "((CUDA error|CUDA driver error|Triton Error [CUDA])): unknown error"
    - cuda runtime error (((30|35|38|100|999)))
# JAX's words. Its cuSOLVER fails so when it does not match the other CUDA libraries.
- mode: environment
  component: cusolver
  says: [cuSolver internal error]

# A library's kernel failed, and nothing above says why.
- mode: device_fault
  component: cuda_runtime
  named: true
  says:
    - ((CUDNN|CUBLAS|CUSOLVER|CUSPARSE|CUTENSOR))_STATUS_((EXECUTION_FAILED|MAPPING_ERROR|INTERNAL_ERROR))
    - CUDNN_STATUS_RUNTIME_((IN_PROGRESS|FP_OVERFLOW))
    - CUSPARSE_STATUS_INSUFFICIENT_RESOURCES
    - CURAND_STATUS_((LAUNCH_FAILURE|PREEXISTING_FAILURE|INTERNAL_ERROR))
    - CUFFT_((EXEC_FAILED|INTERNAL_ERROR))
    - ((CUSOLVER_STATUS_IRS_INTERNAL_ERROR|CUFFT_NVSHMEM_FAILURE))
    - ((failed to execute an FFT on the GPU|driver or internal cuFFT library error))
    - ((cuSolver|cuBlas|cuSparse)) ((execution failed|internal error|mapping error))
    - stream is uninitialized or in an error state
    - the GPU program failed to execute
    - an access to GPU memory space failed
    - ((cuSolver|cuBlas|cuSparse))...an internal operation failed
    - Failed to ((create|make)) cuFFT ((|batched ))plan
    - ((cudaError|hipError|, ERROR_))((IllegalState|ContextIsDestroyed|InvalidContext|DeviceUninitialized))
    - "CUDA ((|driver ))error: ((invalid device context|context is destroyed))"
    - "Triton Error [CUDA]: ((invalid device context|context is destroyed))"
    - Failed to ((enqueue|execute|run)) ((convolution|cuFFT|cuBLAS|cuDNN))
