# What a library refuses in its own words. These are exact, so they beat the wrappers that compilers put round them.

- mode: scalar_indexing
  component: array
  says:
    - Disallowed device-to-host transfer
    - called a synchronizing CUDA operation
    - can't convert ((cuda|mps|xpu))...tensor to numpy
    - Implicit conversion to a ((|host ))NumPy array ((is not allowed|via __array__))
    - numpy conversion for ... is not supported
    - can't convert CUDA tensor to numpy
    - object __array__ method not producing an array
    - DeviceSynchronized
    - Scalar indexing is disallowed
    - scalar ((getindex|setindex!)) is ((disallowed|disabled))
    - "ERROR: ((getindex|setindex!)) is disabled"
    - Tensor.item() cannot be called on meta tensors

- mode: ad_unsupported
  component: cudnn
  says:
    - derivative for ((_cudnn|cudnn|aten::_cudnn|aten::cudnn|aten::_scaled_dot_product_cudnn))...not implemented
    - Double backwards is not supported for CuDNN
    - cudnn RNN backward can only be called in training mode
    - forward AD with ((_cudnn|cudnn))
- mode: ad_unsupported
  component: autodiff
  says:
    # PyTorch
    - derivative for ... is not implemented
    - Trying to use forward AD with
    - _backward is not implemented
    - ((backward|backward pass|autograd)) is not ((|yet ))((supported|implemented)) ((for|on|with))
    - does not support ((automatic differentiation|double backward|forward AD|gradients for))
    - ((don't|do not|doesn't)) support automatic differentiation
    - does not currently support double backward
    - Cannot access ((storage of TensorWrapper|data pointer of Tensor that doesn't have storage))
    - ((modified by an inplace operation|leaf Variable that requires grad is being used in an in-place))
    - is a view and is being modified inplace
    - Trying to backward through the graph a second time
    - does not require grad and does not have a grad_fn
    - Can't call numpy() on ((Tensor|Variable)) that requires grad
    - trying to differentiate twice a function that was marked
    - ((In order to use an autograd.Function|During a grad)) ...((functorch transforms|transform))
    - ((called|call)) inside a functorch transform
    - transforms don't yet support saved tensor hooks
    - You must implement ((the jvp|the backward|either the backward))
    - no autograd formula was registered
    - Trying to backward through ... but no autograd
    - is not differentiable with respect to argument
    - Batching rule not implemented for
    - "vmap: ((It looks like you're|inplace arithmetic|We do not yet support|called random operation))"
    - Checkpointing is not compatible with .grad()
    - Inference tensors cannot be saved for backward
    - One of the differentiated Tensors ((does not require grad|appears to not have been used))
    - grad can be implicitly created only for
    - is a view and ((its base|was created in))
    - autograd.Function ... does not have vmap support
    - element ... of tensors does not require grad
    - ((forward|reverse))-mode ((AD|autodiff|differentiation)) ((is not|not yet|not)) ((supported|implemented))
    # JAX and Flax
    - Reverse-mode differentiation does not work
    - can't apply forward-mode autodiff
    - ((Differentiation|Transpose|JVP|Linearization)) rule ... not implemented
    - Forward-mode differentiation rule for
    - ((callbacks|callback)) ((do|does)) not support ((JVP|transpose|transposition))
    - cannot be differentiated
    - ((derivative|derivatives|gradient|gradients|JVP|VJP)) ((of|for)) ... ((is|are)) not ((implemented|supported))
    - ((JVP|derivative|derivatives|gradients|differentiation)) ((is |are |))((only|not|not yet)) ((implemented|supported))
    - Linearization failed to produce known values
    - Detected differentiation of a custom_((vjp|jvp)) function with respect to a closed-over value
    - CustomVJPException
    - ((UnexpectedTracer|ConcretizationType|TraceContext|JaxTransform))Error
    - Tracer((Array|Bool|Integer))ConversionError
    - Encountered an unexpected tracer
    - Abstract tracer value encountered where concrete value is expected
    - Tracer can't be used with raw numpy
    - ad_util.Zero>
    - Attempt to convert JVPTracer
    - No constant handler for type ... Tracer
    - from a different trace level
    - for ((grad|jvp|linearize)) support, subclass
    - can't differentiate ... did you forget
    - ((does not|doesn't)) support ((JVP|VJP|differentiation|autodiff|gradients|higher order derivatives))
    - ((JVP|VJP)) ((with|of|for)) ... not ((|yet ))((supported|implemented))
    - jvp does not support
    - not supported in jvp
    - No VJP is available
    - required for backwards mode automatic differentiation
    - requires real((|- or complex))-valued ((inputs|outputs))
    - Gradient only defined for scalar-output functions
    - Cannot mutate ... from different trace level
    - ((NonConcreteBooleanIndexError|Leaked trace|Can't lift level))
    # Julia
    - try/catch is not supported
    - Mutating arrays is not supported
    - Can't differentiate ((foreigncall|loopinfo|gc_preserve|boundscheck|llvmcall|this|the))
    - Non-differentiable function
    - Need an adjoint for constructor
    - ((intrinsic|llvmcall)) must be compiled
    - llvmcall requires the compiler
    - Output should be scalar; gradients are not defined
    - Output is an array, so the gradient is not defined
    - Gradient ... should be a tuple
    - No adjoint ((for|defined))
    - Zygote.CompileError
    - Compiling Tuple{
    - "Enzyme: Not yet implemented"
    - Enzyme((NoDerivative|RuntimeActivity|Internal|NoType|NoShadow|Mutability|NonScalarReturn))((Error|Exception))
    - ((EnzymeRuntimeException|IllegalTypeAnalysisException|MooncakeRuleCompilationError))
    - Enzyme ((execution failed|compilation failed|cannot deduce type))
    - No ((augmented forward pass|reverse pass|forward mode derivative)) found for
    - Constant memory is stored (or returned) to a differentiable variable
    - No rrule!! available
    - Cannot determine ordering of Dual tags
    - no method matching Float((16|32|64))(::ForwardDiff.Dual

- mode: device_mismatch
  component: triton
  says: [cannot be accessed from Triton]
- mode: device_mismatch
  component: array
  says:
    - Expected all tensors to be on the same device
    - Expected tensor to have ((CUDA|CPU)) Backend, but got tensor with
    - Expected ... to have the same device type
    - Found two parameters on different devices
    - expected type torch.cuda....but got torch.((Float|Long|Double|Half))
    - expected type torch.((Float|Long|Double|Half))Tensor but got torch.cuda
    - ((is on|to be on)) ((cpu|cuda))...((different from other tensors|but got cpu|but got cuda|but found cpu))
    - expected ((|input ))tensor to be on GPU
    - Expected ... tensor ... to have the same device as tensor for
    - Tensor on device ((cpu|cuda)) ... expected device
    - Expected a CUDA tensor
    - invalid gradient at index ... expected device
    - ((Input|Input and hidden|Input and parameter)) tensors are not at the same device
    - Input type (torch.cuda....) and ((weight|bias)) type (torch.((Float|Half|Double|BFloat16))
    - Input type (torch.((Float|Half|Double|Byte|BFloat16))...) and ((weight|bias)) type (((torch.cuda|CUDA))
    - Input type (((CPU|CUDA))...) and weight type (((torch.Float|CPU))
    - Expected object of ((backend|device type)) ((cpu|cuda)) but got
    - Expected object of type torch.cuda....but found type torch.((Float|Long|Double|Half))
    - Expected object of type torch.((Float|Long|Double|Half))Tensor but found type torch.cuda
    - expected ((device|backend)) ((cpu|cuda))... but got ((device|backend))
    - indices should be either on cpu or on the same device
    - ((is on CPU, but expected|Tensor for)) ... to be on GPU
    - ((must|to|should)) be on the same ((device|GPU|CUDA device))
    - are ((located |))on different ((GPUs|devices))
    - ((must be a CUDA tensor|should be a 1D CPU int64 tensor|Expected a cuda device, but got))
    - Expected a ((cuda|cpu)) device type for generator
    - is not on the expected device
    - must have its parameters and buffers on device
    - Unhandled FakeTensor Device Propagation
    - Attempted to set the storage of a tensor on device
    - cannot pin torch.cuda
    - Received incompatible devices for
    - ((primitive|jit-compiled function)) arguments must be colocated on the same device
    - Unsupported type <class numpy.ndarray>
    - ((incorrect type|must be a cupy.ndarray|expected cupy))...((got|actual:)) ((|<class ))numpy.ndarray
    - non-scalar numpy.ndarray cannot be used for
    - numpy and cupy must not be used together
    - Only cupy arrays can be concatenated
    - Disallowed host-to-device transfer
    - Tensors must be CUDA and dense
    - No backend type associated with device type cpu
    - This function is not intended for use on the CPU
    - ((must be|should be of type|has to be|only supports)) ((a |))cupy.ndarray
    - Cannot ((cast|convert)) ... numpy.ndarray to cupy
    - ((arguments|inputs)) ... same set of devices
    - Array device must be same as the current device
    - device where the array resides ... is different from the current device
    - cannot take the ((CPU|GPU|host|device)) address of
    - unsafe_convert(::Type{Ptr{...((::CuPtr|::CuArray))
    - unsafe_convert(::Type{CuPtr{...((::Ptr|::Array|::Vector|::Matrix))
    - cannot convert a ((GPU|CPU|device)) pointer to a
    - conversion to pointer not defined for CuArray
    - Illegal conversion of a ... to a ((Ptr|CuPtr))
    - Objects are on devices with different types

# Julia reports an operation with no GPU form as a missing method.
- mode: unsupported_op
  component: array
  named: true
  says:
    - no method matching ((cudnn|cublas|cusolver|cusparse|cufft))
    - not supported by ((cusolver|cusparse|cublas|cufft))
- mode: unsupported_op
  component: cudnn
  says:
    - Can't lower one or more integer convolutions
    - Integer convolutions for CuDNN
    - CUDNN_STATUS_NOT_SUPPORTED
    - No execution plans support the graph
    - cuDNN ((|backend ))((does not|doesn't)) support
    - not ((|yet ))supported ((with|by)) ((|the ))cuDNN
    - No valid engine configs
    - ((GET|FIND)) was unable to find an engine
    - Unable to find a valid cuDNN algorithm
- mode: unsupported_op
  component: xla
  says:
    - translation rule for primitive ... not found
    - XLA translation rule for ... not ((found|implemented))
    - No ((registered implementation for|FFI handler registered for))
    - only ((implemented|supported)) on ((|the ))CPU
- mode: unsupported_op
  component: triton
  says: [Unimplemented primitive in Pallas]
- mode: unsupported_op
  component: array
  says:
    - not implemented for ((Long|Int|Short|Char|Byte|Bool|Half|BFloat16|Float|Double|Complex|UInt|QInt|QUInt))
    - Could not run ... with arguments from the
    - is not currently implemented for the ((MPS|CUDA|XPU))
    - does not have a deterministic implementation
    - No available kernel. Aborting execution
    - not supported on CUDAType
    - ((is not|not yet|not)) ((implemented|supported)) ((on|for)) ((CUDA|GPU|the GPU))
    - Got unsupported ScalarType
    - are unsafe to autocast
    - unimplemented data type
    - ((for CUDA tensors|on CUDA)) ... only supports floating
    - ((is|are)) not ((implemented|supported)) for type ((torch|Variable|CUDA))
    - no implementation found for numpy ... on types that implement __array_function__
    - Wrong type ... of arguments for cupy
    - "TypeError: Wrong arguments {"
    - Q must be fp16/bf16
    - only supports ((Ampere GPUs|element types that are|bits types|fp16 and bf16))
    - No operator found for memory_efficient_attention
    - ((must|does not|doesn't)) fit into 32-bit index math
    - canUse32BitIndexMath
    - not supported for tensors with more than INT_MAX
    - not (yet) supported on GPU
    - ((is not|not yet|not)) ((implemented|supported)) ((for|on)) ((sparse|complex|integer|integral|bool)) ((|CUDA ))((tensors|types|dtypes|inputs))
    - only implemented for ((floating point|float|CPU))
    - Low precision dtypes not supported
    - Half precision ... not supported
    - Unsupported ((|input |data ))dtype
