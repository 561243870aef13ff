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
    - Use Tensor.cpu() to copy the tensor to host memory
    - Please use .get() to construct a NumPy array
    - Implicit conversion to a host ((|PyArrow ))((array|object))
    - ((Invocation of|resulted in)) ... scalar indexing of a GPU array
    - scalar ((indexing|iteration|operations)) ((|is |are ))((disallowed|disabled|not allowed))

- mode: ad_unsupported
  component: cudnn
  says:
    - derivative for ((_cudnn|cudnn|aten::_cudnn|aten::cudnn|aten::_scaled_dot_product_cudnn))...not implemented
    - Double backwards is not supported for CuDNN
    - Cudnn...Backward is not differentiable twice
    - ((cudnn RNN backward|backward_input|backward_weight)) can only be called in training mode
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
    - ((double backward|double backwards|higher order gradients|second derivatives)) ((|is |are ))not ((|yet |currently ))((supported|implemented))
    - ((does not|doesn't|do not)) support ((autograd|backward|backprop|double backwards|forward-mode|reverse-mode|higher order))
    - ((backward|gradient|grad|autograd formula)) ((|is ))not ((|yet ))((implemented|supported))
    - ((backward|backwards)) ((for|of|through)) ... not ((|yet ))((implemented|supported))
    - Only Tensors of floating point ((|and complex ))dtype can require gradients
    - a view of a leaf Variable that requires grad
    - leaf variable has been moved into the graph interior
    - Only Tensors created explicitly by the user (graph leaves)
    - Cannot insert a Tensor that requires grad as a constant
    - ((torch.utils.checkpoint.CheckpointError|Recomputed values for the following tensors have different metadata))
    - Expected to mark a variable ready only once
    - compiled with non-empty donated buffers
    - Found a graph input that ... ((mutated in the backward|requires gradients, and received a mutation))
    - Setting requires_grad=True on inference tensor
    - vmap over ... is not ((|yet ))supported
    - "RuntimeError: vmap: ...((is not possible|not supported|not yet|Cannot ask))"
    - escaped from inside a function being vmapped
    - being transformed by a functorch transform
    - loss function depends on this ((phase term|quantity))
    - INTERNAL ASSERT FAILED at ...((functorch/|csrc/autograd/|ForwardADLevel))
    - ((Nested forward mode AD|forward AD|forward mode AD)) ((is not|not)) ((supported|implemented))
    - Function ...Backward... returned an invalid gradient ... expected shape
    - function ...Backward returned an incorrect number of gradients
    - you can only change requires_grad flags of leaf
    - ((Inplace update to inference tensor|marked with @once_differentiable|can't optimize a non-leaf Tensor))
    - Setting a forward grad that ((itself has|has a different))
    - modified ((inplace|in-place)) ... custom ((Function|backward))
    - Autograd not support dtype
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
    - Tracer object cannot be interpreted as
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
    - "((NonConcreteBooleanIndexError|Leaked trace|Leaked sublevel|Encountered value: Traced|Can't lift level))"
    - ((gradient|gradients|derivative|derivatives)) ((of|with respect to|wrt)) ... not ((|yet ))((implemented|supported|defined))
    - Derivatives ((not defined for|of non-symmetric eigenvectors))
    - ((Effects|Closed-over constants)) not supported in ((custom_vjp|custom_jvp|partial-eval|AD))
    - Batching rule for ... not implemented
    - Custom ((JVP|VJP)) ((rule|bwd rule|fwd rule)) ... must produce
    - No ((JVP|VJP)) defined for custom
    - ((transpose|jvp|linearize)) ((of|for)) ... only ((implemented|supported))
    - ((JVP|Linearize|Batch))Tracer... is not a valid JAX type
    - ((UndefinedPrimal|ad_util.Zero|SymbolicZero))... ((is not a valid JAX type|has no attribute))
    - Called ((add|multiply|a function)) with a float0 array
    - Jax transforms and Flax models cannot be mixed
    - ((Cannot extract graph node from different trace level|Inconsistent aliasing detected))
    - ((Unexpected tangent|Cannot reverse-mode autodifferentiate|Cannot forward-mode autodifferentiate))
    - The __((array|index|bool))__() ((|conversion ))method was called on ((|the JAX ))((traced|Tracer))
    - ((numpy.ndarray conversion method|Attempted boolean conversion of traced))
    - ((Escaped tracer|Tracer from a higher level|Different traces at same level))
    - translation rule for primitive custom_lin
    - Output of the vjp...doesn't match the structure
    - ((Cannot differentiate|can't differentiate|not differentiable)) ((through|with respect to|wrt))
    - Automatic differentiation ((of|for|through)) ... not ((|yet ))((supported|implemented))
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
    - Can't differentiate ... expression
    - expected Float...got ((|a value of type ))ForwardDiff.Dual
    - ((Mutation|Mutating arrays)) ((is |))not supported
    - this intrinsic must be compiled to be called
    - No ((derivative|create nofree|shadow|custom rule)) ((found for|of empty function))
    - ((Enzyme|Mooncake)).((Compiler|Missing))...((Error|Exception))
    - ((Mismatched activity for|Illegal updateAnalysis|Duplicated Returns not yet handled))
    - ((MissingForeigncallRuleError|MissingIntrinsicWrapperException|UnhandledLanguageFeatureException))
    - Output is complex, so the gradient is not defined
    - ((Nested AD not defined|Tracker.back! already used|Can't differentiate setindex))
    - no method matching ((rrule|frule|_pullback|ProjectTo|Tangent|extract_gradient))
    - no method matching (::((ChainRulesCore.|))ProjectTo
    - no method matching Float((16|32|64))(::((Tracker|ReverseDiff|Flux.Tracker)).Tracked
    - "Enzyme: ((The original primal|Mismatched|Non-constant keyword|Cannot deduce|unhandled|Illegal))"
    - ((Function argument passed to autodiff cannot be proven readonly|Detected potential need for runtime activity))
    - Found null pointer at
    - "Error: Enzyme ((:|internal))"
    - cannot handle unknown ((binary operator|instruction|intrinsic))
    - ((AugmentedRuleReturnError|IllegalFirstPointerException|Active return values with automatic pullback))
    - No ((forward mode derivative|reverse pass|augmented forward pass)) found
    - DimensionMismatch...variable with size(x) ... cannot have a gradient

# Worded like a device mismatch, but the operation has no sparse form.
- mode: unsupported_op
  component: array
  says: [but got backend Sparse, but found type torch.((|cuda.))sparse]

- mode: device_mismatch
  component: triton
  says: [cannot be accessed from Triton]
- mode: device_mismatch
  component: xla
  says: [executable is built for device ... cannot run it on device]
- mode: device_mismatch
  component: array
  says:
    - Expected all tensors to be on the same device
    - Expected tensor to have ((CUDA|CPU)) Backend, but got tensor with
    - Expected ... to have the same device type
    - Found two parameters on different devices
    - expected type torch.cuda...but got torch.((Float|Long|Double|Half))
    - expected type torch.((Float|Long|Double|Half))Tensor but got torch.cuda
    - ((is on|to be on)) ((cpu|cuda))...((different from other tensors|but got cpu|but got cuda|but found cpu))
    - expected ((|input ))tensor to be on GPU
    - Expected ... tensor ... to have the same device as tensor for
    - Tensor on device ((cpu|cuda)) ... expected device
    - Expected a CUDA tensor
    - invalid gradient at index ... expected device
    - ((Input|Input and hidden|Input and parameter)) tensors are not at the same device
    - Input type (torch.cuda...) and ((weight|bias)) type (torch.((Float|Half|Double|BFloat16))
    - Input type (torch.((Float|Half|Double|Byte|BFloat16))...) and ((weight|bias)) type (((torch.cuda|CUDA))
    - Input type (((CPU|CUDA))...) and weight type (((torch.Float|CPU))
    - Expected object of ((backend|device type)) ((cpu|cuda)) but got
    - Expected object of type torch.cuda...but found type torch.((Float|Long|Double|Half))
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
    - ((is_cuda|DeviceType::CUDA|kCUDA))...INTERNAL ASSERT FAILED
    - Expected ...((is_cuda|is_cpu))() to be true
    - ((found|got)) at least two devices
    - ((must|should|to)) be ((|a |an ))((CUDA|CPU|GPU)) tensor
    - ((must|should|needs to)) be on ((|a |the ))((CUDA|GPU|CPU))
    - ((Expected|expects)) ... to be on ((|the |device ))((cuda|cpu|GPU|same))
    - ((Expected|expects)) ... on ((|the ))same device
    - ((Expected|expects)) ... ((device|backend)) ((|type ))((cuda|cpu))... ((but got|but found|but received))
    - Expected out tensor to have device
    - ((not on the same device|on two different devices|is on a different device|Device mismatch))
    - ((tensors|arrays|arguments|inputs|operands)) ((|are ))on different ((devices|GPUs))
    - ((weight|bias|input|mask|index|self)) is on ((cpu|cuda))... ((but|while|and)) ... ((cpu|cuda))
    - Input type (((CUDA|CPU|torch.cuda))...) and ((weight|bias)) type (CPU
    - Tensors of the same index must be on the same device
    - must be on the ((current|same)) device
    - Input type (CPU...) and ((weight|bias)) type (((CUDA|torch.cuda))
    - invalid gradient at index ... ((device=cpu|device=cuda))
    - should not be CUDA tensors
    - assign a gradient with device type
    - Devices of all Array inputs and outputs should be the same
    - all returned NotImplemented from __array_ufunc__...ndarray, ndarray
    - Input type (((CUDA|torch.cuda))...) and ((weight|bias)) type (torch.((Float|Half|Double|BFloat16))
    - Expected ... torch.cuda...Tensor ... but ((got|found)) torch.((Float|Long|Double|Half|Byte))
    - Tensor on device ((cpu|cuda|meta))...is not on
    - ((Buffer|Buffers)) passed to Execute() ... is on device
    - ((incompatible|mismatched)) devices
    - Cannot copy array to non-addressable device
    - Cannot copy value to device ... with ... backend
    - Device ... was not found in jax.local_devices
    - Fetching value for jax.Array that spans non-addressable
    - Input and target sharding should have the same set of devices
    - expected cupy...ndarray, got numpy.ndarray
    - ((requires|require|must be|should be|Expected|expects)) ...cupy.ndarray...numpy.ndarray
    - ((requires input array to be|must be an instance of)) cupy.ndarray
    - Unsupported type <((class|type)) ((numpy.ndarray|torch.Tensor|numpy.matrix|scipy.sparse|pandas))
    - unsupported operand type(s) for ...cupy...ndarray and numpy.ndarray
    - numpy.ndarray object has no attribute ((__cuda_array_interface__|_c_contiguous))
    - memoryview object has no attribute ptr
    - incompatible array types are mixed
    - cannot take the GPU address of inaccessible device memory
    - Cannot convert an object of type ((CuPtr|CUDA.CuPtr))... to an object of type Ptr
    - Cannot convert an object of type Ptr... to an object of type ((CuPtr|CUDA.CuPtr))
    - get_device is not implemented for ((type torch.|tensors with CPU))
    - don't know how to handle argument of type ((Array|Vector|Matrix))
    - This object is not a GPU array
    - ((Attention bias|attn_bias|Query/Key/Value)) ... same device
    - ((same|one)) device ... but ((got|found)) ... ((cuda|cpu))
    - Expected ((|a ))((cuda|cpu)) ((device|tensor))... but ((got|found))
    - only dense CPU tensors can be pinned
    - only CPU tensors can be pinned
    - ((expects|was not a)) CPU tensor

# Julia reports an operation with no GPU form as a missing method.
- mode: unsupported_op
  component: array
  named: true
  says:
    - no method matching ((cudnn|cublas|cusolver|cusparse|cufft))
    - "UndefVarError: ((cudnn|cublas|cusolver|cusparse|cufft))"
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
    - cuDNN ((|attention |RNN |flash attention ))((only supports|requires|can only))
    - ((Unsupported|No supported|No suitable|no working)) ((cuDNN|convolution algorithm))
    - No algorithm worked
    - ((cannot find any|finds no|no)) valid cuDNN ((convolution algorithm|configuration))
    - Unsupported sequence length Q
    - CUDNN_NOT_SUPPORTED
- mode: unsupported_op
  component: xla
  says:
    - translation rule for primitive ... not found
    - XLA translation rule for ... not ((found|implemented))
    - No ((registered implementation for|FFI handler registered for))
    - only ((implemented|supported)) on ((|the ))CPU
    - only ((implemented|supported|available)) ((for|on)) ((|the ))((CPU|TPU)) ((backend|platform))
    - ((lowering|Evaluation|Abstract evaluation)) ((|rule ))for ... not ((found|implemented))
    - Unsupported algorithm on the current device
    - "Unimplemented: ... not ((implemented|supported)) on GPU"
    - custom call target ... not ((found|registered))
- mode: unsupported_op
  component: triton
  says: [Unimplemented primitive in Pallas, not supported ... Pallas Triton]
- mode: unsupported_op
  component: triton
  says: ["((fp8e4nv|fp8e4b15|fp8e4b8|fp8e5b16))... not supported"]
