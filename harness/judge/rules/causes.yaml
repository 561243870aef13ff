# Root causes: each of these makes other errors follow, so they are tried first.

# After a fault the context is dead, and every library that touches it reports an error of its own.
- mode: device_fault
  component: cuda_runtime
  says:
    - device-side assert triggered
    - ((illegal|CUDA invalid)) memory access
    - CUDA error((:|)) illegal instruction
    - an illegal instruction was encountered
    - misaligned address
    - unspecified launch failure
    - cudaError((IllegalAddress|Assert|LaunchFailure|LaunchFailed|HardwareStackError|InvalidPc|InvalidAddressSpace))
    - cudaError((EccUncorrectable|NvlinkUncorrectable|Contained|TensorMemoryLeak))
    - ERROR_((ILLEGAL_ADDRESS|ILLEGAL_INSTRUCTION|LAUNCH_FAILED|HARDWARE_STACK_ERROR|INVALID_ADDRESS_SPACE))
    - hardware stack error
    - invalid program counter
    - operation not supported on global/shared address space
    - uncorrectable ((ECC|NVLink)) error
    - Invalid access of peer GPU memory
    - "block: [...thread: [...Assertion"
    - Invalid __((global|shared|local))__ ((read|write|atomic))
    - Warp ((Illegal Address|Out-of-range Address|MMU Fault))
    - exception ((was thrown|occurred)) during kernel execution
    - was thrown during kernel execution
    - "KernelException"
    - Memory access fault by GPU
    - cudaError_enum(0x000002((bc|ca|cb|cc|cf))
    - ((CUDA error|CUDA failure|cudaError|CUDA error code))((|:|=))((700|710|714|715|716|719))
    - Assertion ((srcIndex <|t >= 0 && t < n_classes|index >= -sizes|idx_dim >= 0|input_val >= zero|cur_target >= 0))
    - "Assertion index out of bounds:"
    - Out-of-bounds array access
    - cuda runtime error (((4|59|74|77|700|710|716|719)))
    - ((Warp Illegal Instruction|Lane User Stack Overflow|Device Illegal Address))
    - "NVRM: Xid"
    - CuError(((700|710|714|715|716|719))
    - ", ERROR_ASSERT"

# A broken installation.
- mode: environment
  component: cudnn
  says:
    - Loaded runtime CuDNN library
    - cuDNN version ((incompatibility|mismatch))
    - DNN library is not found
    - CUDNN_STATUS_((VERSION_MISMATCH|SUBLIBRARY_VERSION_MISMATCH|SUBLIBRARY_LOADING_FAILED|ARCH_MISMATCH))
    - CUDNN_STATUS_((RUNTIME_PREREQUISITE_MISSING|LICENSE_ERROR))
    - CUDNN_STATUS_NOT_SUPPORTED_((ARCH_MISMATCH|INCOMPATIBLE_CUDA|RUNTIME_PREREQUISITE|SUBLIBRARY_UNAVAILABLE))
    - ((Could not|Cannot|Unable to|Failed to)) ((load|locate|find)) ((|library |symbol |any of {))((|lib))cudnn
    - cuDNN ((is not available|not available|is not enabled|not found|is not installed))
    - cuDNN is not detected
    - requires cuDNN version
    - cuDNN ((|version ))... is not compatible with
    - ((incompatible version of|conflicting)) cuDNN
    - ((cuDNN|libcudnn)) ((library not found|could not be loaded|is not found|is unavailable))
    - PyTorch was compiled without cuDNN
    - cuDNN is missing
    - cuDNN version ((|is ))not supported
- mode: environment
  component: driver
  says:
    - driver version is insufficient
    - NVIDIA driver on your system is too old
    - Found no NVIDIA driver
    - Driver/library version mismatch
    - kernel version ... does not match DSO version
    - forward compatibility was attempted
    - unsupported display driver / cuda driver combination
    - no CUDA-capable device
    - No CUDA GPUs are available
    - CUDA driver is a stub library
    - system not yet initialized
    - API call is not supported in the installed CUDA driver
    - ((cudaError|hipError|, ERROR_))((InsufficientDriver|NoDevice|StubLibrary|SystemDriverMismatch|SystemNotReady))
    - ((cudaError|hipError|, ERROR_))((CompatNotSupportedOnDevice|CallRequiresNewerDriver|DeviceNotLicensed))
    - ((cudaError|hipError|, ERROR_))((UnsupportedPtxVersion|JitCompilerNotFound))
    - PTX was compiled with an unsupported toolchain
    - PTX JIT compiler library not found
    - NVIDIA-SMI has failed
    - ((Could not find|Could not load)) ((the |a suitable |))CUDA driver
    - CUDA driver ((not found|initialization failed))
    - failed call to cuInit
    - cuInit(0) failed
    - CUDA unknown error - this may be due to an incorrectly set up environment
    - Unexpected error from cudaGetDeviceCount
    - NVML_ERROR_((DRIVER_NOT_LOADED|LIB_RM_VERSION_MISMATCH|LIBRARY_NOT_FOUND|GPU_IS_LOST))
    - GPU has fallen off the bus
    - libcuda.so cannot found
    - cannot find -lcuda
    - 0 active drivers
    - ((CUDA|NVIDIA)) driver ... ((too old|can't be loaded|is not installed|is not functional))
    - ((Failed to|Can't|Cannot|Could not)) initialize NVML
    - NVML Shared Library Not Found
    - ((requires|only supports)) ((a newer |an |))NVIDIA driver
    - driver ... ((does not support|only supports up to)) CUDA
    - nvidia-container-cli
    - could not select device driver
    - Could not find an active GPU backend
    - CUTENSOR_STATUS_INSUFFICIENT_DRIVER
    - nvml...INTERNAL ASSERT FAILED ... driver_api.cpp
    - Can't open libnvidia-ml
    - "((undefined symbol:|could not load symbol)) cu((Init|DriverGet|DeviceGet|Ctx|Module|MemAlloc|Launch|GetProcAddress))"
    - ~could not load library ((libcuda|nvcuda))
- mode: environment
  component: cuda_runtime
  says:
    - no kernel image is available
    - ((cudaError|hipError|, ERROR_))((NoKernelImageForDevice|NoBinaryForGpu))
    - is not compatible with the current PyTorch installation
    - sm_... is not a recognized processor for this target
    - CUDA environment is not correctly set up
    - Torch not compiled with CUDA enabled
    - detected CUDA version ... mismatches the version
    - compiled with different CUDA ((|major ))versions
    - Cannot re-initialize CUDA in forked subprocess
    - CUDA_HOME ((environment variable is not set|does not exist))
    - Attempting to deserialize object on a CUDA device
    - ((Could not|Failed to)) ((find|auto-detect)) ((a suitable |the |))CUDA ((installation|root|runtime|toolkit|headers))
    - CUDA((|.jl)) ((is not functional|did not successfully initialize|runtime not found))
    - CUDA.jl could not find an appropriate CUDA runtime
    - without ATen_cuda library
    - PyTorch has not been compiled with
    - requires compiling PyTorch with ((MAGMA|cuSOLVER|CUDA))
    - ((PyTorch|Torch|jaxlib)) ((was|is|)) ((compiled|built)) without ((CUDA|GPU|MAGMA))
    - ((PyTorch|Torch)) is not linked with support for cuda
    - MAGMA library not found
    - not compiled with ((GPU|CUDA)) support
    - libcudart functions unavailable
    - "Error: ((CUDA|GPU)) ((is not found|not found|is not available|not available|is unavailable|unavailable))"
    - CUDA ((Setup failed|call failed lazily at initialization|path could not be detected|libraries not found))
    - ((capability|architecture)) ... not supported by ((available toolchain|this version of CUDA|the CUDA toolkit))
    - no longer supports this GPU
    - Your CUDA environment is invalid
    - device >= 0 && device < num_gpus
    - Multiple CuPy packages are installed
    - ((Could not find|No)) ((any suitable device|CUDA devices found|CUDA-capable GPU|CUDA runtime is found|supported devices found))
    - No CUDA Runtime library found
    - "((cuda|cuda_runtime|cuda_runtime_api|cublas_v2|cusparse|cudnn|nccl|Python)).h: No such file"
    - cannot open source file ((cuda_|vector_types|mma.h|cooperative_groups|crt/))
    - "((nvcc: not found|nvcc: command not found|nvcc was not found|nvcc not found))"
    - No such file or directory...((bin/nvcc|nvcc.exe))
    - Unsupported gpu architecture
    - Unknown CUDA arch
    - module torch._C has no attribute _cuda
    - unsupported ((GNU|Microsoft Visual Studio)) version
    - Error during initialization of CUDA
    - ((CUDA|CUDAnative|CuArrays|CUDAdrv)).jl ((failed to initialize|has not been built|did not initialize|was precompiled without))
    - LLVM does not support the NVPTX
    - could not load library ...((cupti|nvperf|nvToolsExt))
    - cuda runtime error (((8|48|98|209)))
    - ((CUDA error|CUDA failure|CUDA error code|cudaError))((|:|=))((209|803|804))
    - cannot import name ... from cuda (
    - "FATAL: kernel ... was built for sm"
    - "FATAL: this function is for sm"
- mode: environment
  component: cuda_runtime
  named: true
  says:
    - lib((cu|nccl|nv|torch_cuda|c10_cuda))...cannot open shared object file
    - lib((cu|nccl|nv|torch_cuda|c10_cuda))...undefined symbol
    - ((Could not|Failed to|Unable to)) ((load|dlopen|open)) ((|library |dynamic library ))((libcu|libnccl|libnvrtc|nvrtc))
    - Unable to load ((cuSPARSE|cuSOLVER|cuBLAS|cuFFT|cuPTI|CUDA|NCCL))
    - Outdated ((cuBLAS|cuDNN|cuFFT|cuSOLVER|cuSPARSE|cuPTI|CUDA)) installation
    - Found ((CUDA|cuDNN|cuBLAS|cuFFT|cuSOLVER|cuSPARSE|cuPTI)) version ... but JAX was built against
    - Unable to use CUDA because of the following issues
    - CUDA backend failed to initialize
    - Error loading ... ((cudnn|cublas|cufft|cusparse|cusolver|nvrtc|_cuda))... or one of its dependencies
    - Could not find module ((cudnn|cublas|cufft|cusparse|cusolver|nvrtc|nvcuda|cudart))
    - CuPy failed to load
    - DynamicLibNotFoundError
    - during initialization of module ((CUDA|CUDNN|CUBLAS|CURAND|CUSOLVER|CUSPARSE|CUFFT|CuArrays))
    - CuPy is not correctly installed
    - Failed to import CuPy
    - NCCL is not available
    - requires cusolver ... or newer
    - "((cublas|cusolver|cusparse|cufft|nvrtc|nvJitLink|cudart))....so...: version ... not ((found|defined))"
    - could not load ((library|symbol)) ...((libcu|cudnn|cublas|cusolver|cusparse|cufft|curand|nvrtc|nvcuda|libnccl))
    - ((libcublas|libcusparse|libcusolver|libcufft|libnvrtc|libcudart|libnccl))... not found in the system path
    - Could not find ((|library ))((libcu|cublas|cusolver|cusparse|cufft|curand))
    - ((cuSPARSE|cuSOLVER|cuBLAS|cuFFT|cuTENSOR|NCCL)) library ((was not found|not found|could not be loaded))
    - "nvrtc: error: invalid value for --gpu-architecture"
    - could not find ((function|symbol)) ... in library ...((libcu|libnccl|libnvrtc))
    - version lib((cu|nccl|nv))... not defined in file
    - ((cuda|cublas|cusolver|cusparse|cudnn))GetErrorString symbol not found
    - "undefined symbol: ((cublas|cudnn|cusolver|cusparse|cufft|nccl|nvrtc|cuda|nvJitLink))"
- mode: environment
  component: ptxas
  says:
    - ((Couldn't|Could not|Cannot|Can't|Failed to)) ((find|invoke|launch|get)) ((a suitable version of |))ptxas
    - No PTX compilation provider is available
    - ptxas ((too old|does not support))
    - Unsupported .version ... current version is
    - Value sm_... is not defined for option gpu-name
    - PTX .version ... does not support .target
    - requires ptxas version
    - ptxas ... has a ((|known ))bug that
    - nvlink fatal ... newer than toolkit
# XLA only warns of a ptxas that is too old, and fails later on the code that it gets instead.
- mode: environment
  component: ptxas
  says: ["Failed to ((load|get)) PTX", device kernel image is invalid, a PTX JIT compilation failed,
         Could not find the corresponding function]
  warned: [ptxas does not support, You are using ptxas ... which is older than]
- mode: environment
  component: xla
  says:
    - libdevice ((not found|is required by this HLO module))
    - jaxlib ((is version|version)) ... ((but this version of jax requires|is newer than and incompatible))
    - ((Mismatched|Unexpected|incompatible)) PJRT((_| plugin))
    - Unknown flag((|s)) in XLA_FLAGS
    - Can't find libdevice directory
    - jax requires jaxlib to be installed
    - ((JAX|PJRT)) plugin ... ((is not compatible with|version mismatch))
    - Jax plugin configuration error
    - PJRT_Api already exists
    - Missing XLA configuration
    - no platforms that are instances of gpu
    - Could not find registered ((platform with name|compiler for platform))
    - xla_extension has no attribute GpuAllocatorConfig
- mode: environment
  component: triton
  says: [Cannot find a working triton installation, TritonMissing, GPUTooOldForTriton, Failed to find C compiler,
         is too old to be supported by the triton GPU compiler, triton package is not installed,
         "No such file or directory: ((ldconfig|/sbin/ldconfig))",
         triton version too old, Triton only support CUDA, Triton only supports devices of CUDA Capability,
         Failed to find Python libs,
         "cannot import name ... from triton", "module triton((|.language)) has no attribute"]

# Triton builds a small C module before any kernel, and that needs a compiler, headers and the driver.
- mode: environment
  component: triton
  says: [CalledProcessError]
  beside: [cuda_utils]

# XLA reports this as exhausted memory, but it is the kernel that asks for too much.
- mode: kernel_compile
  component: xla
  says: [Shared memory size limit exceeded]
- mode: kernel_compile
  component: triton
  says: [Shared memory requested ... exceeds device resources]

# Memory that runs out in a library's own workspace, then anywhere else.
- mode: out_of_memory
  component: allocator
  named: true
  says:
    - ((CUDNN|CUBLAS|CUSOLVER|CUSPARSE|CURAND|CUTENSOR))_STATUS_ALLOC((|ATION))_FAILED
    - CUDNN_STATUS_INTERNAL_ERROR_((HOST|DEVICE))_ALLOCATION_FAILED
    - CUFFT_ALLOC_FAILED
    - NVRTC_ERROR_OUT_OF_MEMORY
    - ((cuSolver|cuBlas|cuSparse|cuRand)) ... ((resource allocation failed|allocation of resources failed))
    - ((cuSolver|cuBlas|cuSparse)) allocation failed
- mode: out_of_memory
  component: allocator
  says:
    - ((CUDA|HIP|XPU|MPS backend|CUDA error:|CUDA failure|CUDA driver error:|Resource exhausted:)) out of memory
    - OutOfMemoryError
    - OutOfGPUMemoryError
    - Out of GPU memory
    - out of memory ((to allocate|allocating|while trying to allocate|trying to allocate|at /))
    - ((CUDA_|, ))ERROR_OUT_OF_MEMORY
    - cudaErrorMemoryAllocation
    - ((cuda runtime error|Cuda failure|CUDA error)) ...2...out of memory
    - RESOURCE_EXHAUSTED:...((allocat|memory|OOM))
    - OOM when allocating
    - Failed to allocate ((request for|work area|scratch|device memory))
    - "DefaultCPUAllocator:"
    - std::bad_alloc
    - NVML_SUCCESS ... CUDACachingAllocator
    - byte size of input/output arguments ... exceeds the base limit
    - ^MemoryError
    - ArrayMemoryError
    - Unable to allocate ... for an array with shape
    - "[Errno 12] Cannot allocate memory"
    - "((Out of memory: Killed process|oom-kill|OOMKilled))"
    - ((could not|couldn't|cannot|can't|unable to|failed to)) allocate ((|enough |pinned |GPU |CUDA |host ))memory
    - ((could not|unable to|failed to)) ((alloc|allocate)) ... ((bytes|GiB|MiB|from device))
    - Tried to allocate ... ((GiB|MiB))
    - Can't reduce memory use below
    - failed to get memory buffer
    - p.block != nullptr ... CUDACachingAllocator
    - ((memory allocation failed with OOM|Insufficient memory on device|rmm::bad_alloc|rmm::out_of_memory))
    - cuFFT failed to allocate
    - CuError(2,
    - cuda runtime error (2)

# A library that cannot start, with memory to spare, is badly installed.
- mode: environment
  component: cuda_runtime
  named: true
  says:
    - ((Could not|Failed to|Unable to)) create ((cudnn|cublas|cusolver|cusparse|cusolver dn)) handle
    - DNN library initialization failed
    - Failed to initialize BLAS support
    - ((gpusolverDn|cusolverDn|gpublas|cublas|gpusparse|cusparse))Create(
    - cuDNN failed to initialize
    - dnn != nullptr
    - ((without|No)) BLAS support
    - ((cuSolver|cuBlas|cuSparse|cuDNN)) ((is|was|has|)) not ((|been ))initiali((s|z))ed
    - ((cuSolver|cuBlas|cuSparse|cuDNN))...library ((|was ))not initialized
