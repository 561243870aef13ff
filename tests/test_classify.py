"""The rules, and what keeps source lines, warnings and consequences from deciding."""

import textwrap
from pathlib import Path
from typing import get_args

import pytest
import yaml

from harness.judge import rules
from harness.judge.classify import Tags, classify
from harness.judge.rules.book import load_rules
from harness.judge.rules.phrases import Passage, parse_phrases
from harness.words import Component, Mode

MESSAGES = {
    "scalar_indexing array": [
        "JaxRuntimeError: INVALID_ARGUMENT: Disallowed device-to-host transfer: shape=(), dtype=F32",
        "RuntimeError: called a synchronizing CUDA operation",
        "TypeError: can't convert cuda:0 device type tensor to numpy.",
        "TypeError: Implicit conversion to a NumPy array is not allowed.",
        "DeviceSynchronized: ",
        "ERROR: LoadError: scalar getindex is disallowed",
    ],
    "ad_unsupported autodiff": [
        "TypeError: JAX Tracer object cannot be interpreted as a complex number.",
        "TypeError: can't apply forward-mode autodiff (jvp) to a custom_vjp function.",
        "ValueError: Reverse-mode differentiation does not work for lax.while_loop",
        "NotImplementedError: Cannot access storage of TensorWrapper",
        "RuntimeError: derivative for aten::grid_sampler_2d_backward is not implemented",
        "ERROR: Compiling Tuple{typeof(cudnnPoolingForward!)}: try/catch is not supported.",
        "ERROR: Mutating arrays is not supported -- called setindex!",
    ],
    "ad_unsupported cudnn": [
        "RuntimeError: CudnnRNNBackward is not differentiable twice",
        "RuntimeError: backward_weight can only be called in training mode",
        "the derivative for '_cudnn_rnn_backward' is not implemented.",
    ],
    "bad_param cudnn": ["INTERNAL: operation cudnnRNNForward failed: CUDNN_STATUS_BAD_PARAM"],
    "bad_param cublas": ["CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasSgemm(handle)`"],
    "bad_param cufft": ["CuFFTError: CUFFT_INVALID_SIZE"],
    "bad_param cuda_runtime": [
        "CUDARuntimeError: cudaErrorInvalidValue: invalid argument",
        "CUDADriverError: CUDA_ERROR_INVALID_VALUE: invalid argument",
        "CUDA error: invalid configuration argument\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side "
        "assertions.",
    ],
    "kernel_compile nvrtc": [
        "CuPy: no instance of overloaded function atomicAdd matches the argument list",
        "k.cu(9): error: expression must have integral or unscoped enum type",
    ],
    "kernel_compile ptxas": [
        "NVRTC_ERROR_COMPILATION (6)\nptxas error   : Entry function 'k' uses too much shared data"
    ],
    "kernel_compile triton": [
        "XlaRuntimeError: Shared memory requested (300000 b) exceeds device resources",
        "ValueError: The Pallas Triton lowering currently requires that all operations have array "
        "arguments and results whose size is a power of 2.",
        "RuntimeError: Triton Error [CUDA]: device kernel image is invalid",
        '  File "/v/triton/compiler/compiler.py", line 4, in __init__\n    json.loads(t)\nJSONDecodeError: x',
        '  File "C:\\v\\triton\\runtime\\cache.py", line 4, in get_group\nJSONDecodeError: x',
    ],
    "kernel_compile inductor": ["InductorError: LoweringException: AssertionError:"],
    "kernel_compile gpucompiler": ["ERROR: InvalidIRError: compiling k() resulted in invalid LLVM IR"],
    "unsupported_op xla": ["NotImplementedError: MLIR translation rule for primitive 'schur' not found"],
    "unsupported_op cudnn": [
        "UNIMPLEMENTED: Can't lower one or more integer convolutions to idioms supported by CuDNN.",
        "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED.",
    ],
    "unsupported_op array": ["RuntimeError: \"addmm_cuda\" not implemented for 'Long'"],
    "device_fault cuda_runtime": [
        "AcceleratorError: CUDA error: device-side assert triggered",
        "CUDARuntimeError: cudaErrorIllegalAddress",
        "CUBLAS_STATUS_EXECUTION_FAILED\nCUDA_ERROR_ILLEGAL_ADDRESS\nCUDNN_STATUS_NOT_INITIALIZED",
    ],
    "device_fault cusparse": ["CuSparseError: CUSPARSE_STATUS_EXECUTION_FAILED"],
    "out_of_memory allocator": [
        "MemoryError: ",
        "MemoryError",
        "terminate called after throwing an instance of 'std::bad_alloc'\nAborted (core dumped)",
        "RuntimeError: DefaultCPUAllocator: can't allocate memory",
        "Failed to determine best cudnn convolution algorithm\nRESOURCE_EXHAUSTED: Out of memory",
    ],
    "device_mismatch array": [
        "RuntimeError: Invalid argument: Cannot copy value to device 'cpu:0' with 'gpu' backend",
        "ValueError: Device cuda:3 was not found in jax.local_devices().",
        "RuntimeError: Expected all tensors to be on the same device",
    ],
    "environment ptxas": ["nvlink fatal : Input file 'a.cubin' newer than toolkit (124 vs 120)"],
    "environment cuda_runtime": ["Error: No CUDA Runtime library found"],
    "unsupported_op cublas": ["CUBLASError: the requested feature is not supported"],
    "environment cufft": ["CUDA backend failed to initialize: components:\nOutdated cuFFT installation found."],
    "bad_param triton": ["RuntimeError: Triton Error [CUDA]: invalid argument"],
    "environment driver": [
        "OSError: python: undefined symbol: cuCtxGetCurrent",
        "ERROR: could not load library libcuda",
        "ImportError: libcuda.so.1: cannot open shared object file",
    ],
    "environment cudnn": [
        "ERROR: could not load library D:/artifacts/bin/cudnn64_9.dll",
        "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR\nRET_CHECK failure",
    ],
    "timeout nccl": ["Watchdog caught collective operation timeout"],
    "crash unknown": ["Fatal Python error: Segmentation fault"],
}
# Told by general wording, by a bare status number, or by the frame that raised.
FAMILIES = [
    ("device_mismatch array", "Input type (torch.cuda.HalfTensor) and weight type (torch.HalfTensor) should be"),
    ("device_mismatch array", "Expected object of type torch.cuda.LongTensor but found type torch.LongTensor"),
    ("device_mismatch array", "RuntimeError: expected the mask at cuda:1 like the scores, and it is at cpu"),
    ("ad_unsupported autodiff", "NotImplementedError: no JVP yet for a banded solve"),
    ("ad_unsupported autodiff", 'File "/v/jax/_src/interpreters/ad.py", line 1, in f\nNotImplementedError'),
    ("ad_unsupported autodiff", "ERROR: MethodError: no method matching f()\n [1] g\n @ ~/Zygote/ab/src/lib.jl:1"),
    ("unsupported_op array", "ValueError: wrap padding is not supported for CUDA inputs"),
    ("unsupported_op array", 'File "/site-packages/jax/_src/fft.py", line 1, in f\nNotImplementedError: rank 5'),
    ("unsupported_op cudnn", 'File "/jax/_src/cudnn/attention.py", line 1, in f\nNotImplementedError: head 7'),
    ("unsupported_op xla", "JaxRuntimeError: FAILED_PRECONDITION: Unsupported number of operands"),
    ("kernel_compile triton", "k.py:3:1: error: 'tt.dot' op has operands of two widths"),
    ("kernel_compile triton", "python: triton/lib/Analysis/Alias.cpp:9: Assertion `ok' failed."),
    ("kernel_compile inductor", 'File "/torch/_inductor/scheduler.py", line 1, in fuse\nKeyError: buf3'),
    ("kernel_compile xla", "JaxRuntimeError: INTERNAL: no emitter for this fusion"),
    ("kernel_compile xla", "RESOURCE_EXHAUSTED: Shared memory size limit exceeded"),
    ("kernel_compile gpucompiler", "ERROR: LLVM error: Cannot select"),
    ("wrong_result xla", "All algorithms tried for %dot.1 failed.\nResults do not match the reference."),
    ("bad_param cuda_runtime", "RuntimeError: cuda runtime error (9)"),
    ("device_fault cuda_runtime", "RuntimeError: cuda runtime error (77)"),
    ("device_fault cublas", "Not enough GPU memory? CUBLAS_STATUS_EXECUTION_FAILED"),
    ("environment driver", "RuntimeError: CUDA error: unknown error"),
    ("environment cuda_runtime", 'File "/torch/cuda/__init__.py", line 1, in _lazy_init\nRuntimeError: no'),
    ("environment cuda_runtime", 'k.cu(1): catastrophic error: cannot open source file "cuda_fp16.h"'),
    ("environment cudnn", "ERROR: could not find function cudnnFoo in library libcudnn.so.7"),
    ("environment unknown", 'File "/site-packages/flax/core.py", line 1, in <module>\nImportError: no name x'),
    ("crash cudnn", "Segmentation fault\n#0  0x00007f in cudnn::backend::run()"),
    ("bad_param cuda_runtime", "CUDARuntimeError: cudaErrorLaunchOutOfResources"),
    ("bad_param cuda_runtime", "ERROR: CuError(1, nothing)"),
    ("bad_param cuda_runtime", "CUDADriverError: CUDA_ERROR_PEER_ACCESS_NOT_ENABLED"),
    ("bad_param cufft", "CuFFTError: CUFFT_PARSE_ERROR"),
    ("bad_param unknown", "RuntimeError: linalg.qr: Argument 4 has illegal value"),
    ("device_fault cuda_runtime", "ERROR: CUDA error: (code 710, ERROR_ASSERT)"),
    ("device_fault cusolver", "CUSOLVERError: CUSOLVER_STATUS_IRS_INTERNAL_ERROR"),
    ("kernel_compile triton", "OutOfResources: 9 stages"),
    ("kernel_compile triton", "CompilationError: at 3:1:\nAssertionError: Unsupported dtype int4"),
    ("kernel_compile nvrtc", "CompileException: k.cu(2): error: not supported on this architecture"),
    ("kernel_compile ptxas", "ptxas k.ptx, line 2; error : Feature 'x' requires .target sm_90 or higher"),
    ("kernel_compile cudnn", "RuntimeError: CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED"),
    ("kernel_compile cufft", "CuFFTError: CUFFT_NVJITLINK_FAILURE"),
    ("kernel_compile xla", "JaxRuntimeError: 'arith.addf' op has two types"),
    ("kernel_compile xla", "pallas.mosaic.lowering.LoweringException: no rule"),
    ("kernel_compile inductor", "AssertionError: 'YBLOCK' too large"),
    ("unsupported_op xla", "JaxRuntimeError: UNIMPLEMENTED: Unsupported dtype s4"),
    ("unsupported_op xla", 'File "/mosaic_gpu/lowering.py", line 1, in f\nNotImplementedError: rank 7'),
    ("unsupported_op triton", "ValueError: type fp8e4b15 not supported here"),
    ("unsupported_op inductor", "FailOnRecompileLimitHit: 8 reached"),
    ("unsupported_op array", "RuntimeError: this product requires a card of compute capability 9"),
    ("unsupported_op array", 'RuntimeError: n < 9 INTERNAL ASSERT FAILED at "ATen/native/cuda/Sort.cu":3'),
    ("unsupported_op cuda_runtime", "CUDARuntimeError: cudaErrorCapturedEvent"),
    ("ad_unsupported autodiff", 'RuntimeError: x INTERNAL ASSERT FAILED at "ATen/functorch/Layer.cpp":3'),
    ("ad_unsupported autodiff", 'File "/jax/_src/interpreters/ad.py", line 1, in f\nKeyError: cumlogsumexp'),
    ("ad_unsupported autodiff", "TypeError: cannot hash a JVPTracer"),
    ("ad_unsupported autodiff", "RuntimeError: sorting in place is refused under vmap"),
    ("ad_unsupported autodiff", "ERROR: MethodError: no method matching clamp(::ZeroTangent)"),
    ("ad_unsupported autodiff", "ERROR: AssertionError: x\n [1] g\n @ ~/Enzyme/ab/src/rules/llvm.jl:1"),
    ("device_mismatch array", "RuntimeError: lerp needs both ends to have the same device"),
    ("device_mismatch array", "RuntimeError: get_device is not implemented for type torch.IntTensor"),
    ("device_mismatch array", "With a CuPy image:\nTypeError: img is not a numpy array"),
    ("device_mismatch xla", "executable is built for device CUDA:1; cannot run it on device CUDA:2"),
    ("out_of_memory allocator", "RuntimeError: cuda runtime error (2)"),
    ("environment unknown", "AttributeError: module 'numpy' has no attribute 'float'"),
    ("environment unknown", "AttributeError: module 'jax.core' has no attribute 'Shaped'"),
    ("environment unknown", "AttributeError: module 'cupy' has no attribute 'RawModule'"),
    ("environment cuda_runtime", "Error: Error during initialization of CUDA.jl"),
    ("environment cuda_runtime", "RuntimeError: CUDA error: shared object initialization failed"),
    ("environment cublas", "ImportError: symbol f, version libcublas.so.12 not defined in file x"),
    ("timeout unknown", "DistNetworkError: The client socket has timed out after 60s"),
    ("timeout xla", "F rendezvous.cc:9] Termination timeout for `all gather` of 30 seconds exceeded"),
    ("crash cublas", "signal 11: Segmentation fault\ngemm at /lib/libcublas.so (unknown line)"),
    ("crash cufft", "received signal SIGSEGV\n0x00007f0000000001 in cufftExecC2C ()"),
    ("unsupported_op array", "RuntimeError: Expected object of backend CUDA but got backend SparseCUDA"),
    ("unsupported_op array", "RuntimeError: sparse tensors do not have strides"),
    ("unsupported_op cuda_runtime", "RuntimeError: a new generator is not allowed during capture"),
    ("environment triton", "CalledProcessError: Command ['cc', '-o', 'cuda_utils.so'] returned 1"),
    ("kernel_compile xla", "F xla/service/gpu/loop_emitter.cc:7] Check failed: rank > 0\nAborted (core dumped)"),
    ("bad_param cusparse", "RuntimeError: operation gpusparseSpMV(h) failed: invalid value"),
    ("bad_param cudnn", 'File "/jax/_src/cudnn/attention.py", line 1, in f\nValueError: odd strides'),
    ("ad_unsupported autodiff", "ERROR: AssertionError: Enzyme : two tapes differ"),
    ("kernel_compile inductor", 'File "/c/torchinductor_a/b/c.py", line 9, in <module>\nNameError: s7'),
    ("kernel_compile triton", "k.py:1:1: error: 'arith.addi' op operand #1 is #ttg.slice"),
    ("environment cublas", "INTERNAL: cublasGetErrorString symbol not found"),
    ("wrong_result unknown", "Test Failed at t.jl:3\n  Expression: a ≈ b"),
]  # fmt: skip
KNOWN = [(tags, text) for tags in MESSAGES for text in MESSAGES[tags]] + FAMILIES
ORDINARY = [
    "",
    "ValueError: operands could not be broadcast together",
    "IndexError: index out of range in self",
    "NotImplementedError: ",
    "JSONDecodeError: Expecting value",
    "RuntimeError: mat1 and mat2 shapes cannot be multiplied",
    "ERROR: UndefVarError: `x` not defined",
    "RuntimeError: Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor) should be",
    "AttributeError: module 'numpy' has no attribute 'integrate'",
    "TypeError: img is not a numpy array",
    "Not enough GPU memory? KeyError: 1",
    "AttributeError: module 'jax.numpy' has no attribute 'summ'",
    'File "/gpu/m.py", line 2, in f\nTypeError: unsupported operand type(s) for +',
    'File "/site-packages/torch/nn/linear.py", line 2, in f\nRuntimeError: shapes cannot be multiplied',
    'File "/torch/_inductor/graph.py", line 2, in f\nFile "m.py", line 2, in g\nKeyError: 1',
    "The gradient of this layer fails.\nTypeError: a str is not supported",
    'File "m.py", line 2, in f\n    log("CUDNN_STATUS_BAD_PARAM")  # CUDA out of memory\nKeyError: 1',
    'File "m.py", line 2, in f\nraise ValueError("illegal memory access")\nKeyError: 1',
    'Cell In[1], line 2\n      1 # CUDA out of memory\n----> 2 f("misaligned address")\nKeyError: 1',
    '│ /m.py:2 in f │\n│ ❱ 2 │ f("misaligned address") │\nKeyError: 1',
    '____ test_f ____\n        f("misaligned address")\n>       f("std::bad_alloc")\nE   KeyError: 1',
    "m.py:3: UserWarning: Plan failed: CUDNN_STATUS_NOT_SUPPORTED\n  conv(x)\nKeyError: 1",
    "W0101 10:00:00.1 7 bfc_allocator.cc:4] Allocator ran out of memory trying to allocate 1GiB\nKeyError: 1",
]  # fmt: skip
RULE_FILES = sorted(path.stem for path in Path(rules.__file__).parent.glob("*.yaml") if path.stem != "names")


@pytest.mark.parametrize(("tags", "text"), KNOWN)
def test_a_known_error_gets_its_tags(tags: str, text: str) -> None:
    found = classify(text)
    assert f"{found.mode} {found.component}" == tags
    assert found.line and found.line in text


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_error_is_unknown_whatever_surrounds_it(text: str) -> None:
    assert classify(text) == Tags("exception", "unknown", None)


@pytest.mark.parametrize("width", [17, 30, 52])
def test_wrapping_changes_nothing(width: int) -> None:
    text = "RuntimeError: the derivative for '_cudnn_rnn_backward' is not implemented"
    cut = "\n".join(text[at : at + width] for at in range(0, len(text), width))
    for wrapped in (cut, textwrap.fill(text, width)):
        assert classify(wrapped).component == "cudnn"


def test_a_warning_explains_an_error_but_is_none() -> None:
    warning = "W xla/asm_compiler.cc:232] Falling back to the CUDA driver; ptxas does not support CC 9.0\n"
    error = "JaxRuntimeError: INTERNAL: Failed to load PTX text as a module"
    modes = [classify(text).mode for text in (warning + error, error, warning, warning + "KeyError: 'lr'")]
    assert modes == ["environment", "kernel_compile", "exception", "exception"]


def test_a_rule_for_one_library_is_not_applied_to_another() -> None:
    text = "LLVM ERROR: Cannot select"
    assert [classify(text, name).component for name in ("jax", "script", "torch")] == [
        "xla",
        "xla",
        "unknown",
    ]


def test_an_error_is_found_in_the_middle_of_a_long_log() -> None:
    steps = "".join(f"step {n} on cuda:0\n" for n in range(20_000))
    assert classify(f"{steps}CUFFT_EXEC_FAILED\n{steps}").component == "cufft"


def test_a_long_line_is_quoted_around_the_match() -> None:
    line = classify(f"Error: {'x y ' * 5000} misaligned address {'z' * 5000}").line
    assert line and "misaligned address" in line and len(line) < 600


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("a ((b|c)) d", "A_C_D", True),
        ("one ... two", "one and then two", True),
        ("one ... two", f"one {'x' * 200} two", False),
        ("^one", "not one", False),
        ("~nan", "maintenance", False),
        ("~nan", "[NaN, 1]", True),
        ("~corrupts", "it is corrupting them", True),
    ],
)
def test_phrase_syntax(phrase: str, text: str, found: bool) -> None:
    assert (Passage([text]).find(parse_phrases([phrase])) is not None) == found


@pytest.mark.parametrize("name", RULE_FILES)
def test_rules_use_the_vocabulary_and_whole_phrases(name: str) -> None:
    for rule in load_rules(name):
        assert rule.mode in get_args(Mode) and rule.component in get_args(Component)
        assert rule.says
        for phrase in rule.says + rule.beside + rule.unless + rule.raised_in + rule.warned:
            parts = (phrase.first, *phrase.rest)
            assert all(parts) and "|" not in "".join(parts), phrase


def test_names_are_components() -> None:
    names = yaml.safe_load(Path(rules.__file__).with_name("names.yaml").read_text())
    assert set(names) <= set(get_args(Component))
