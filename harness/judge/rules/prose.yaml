# For reports in which nothing was raised: the reporter's words, and warnings. Only triage reads these.

- mode: scalar_indexing
  component: array
  says: [Performing scalar ((indexing|operations)), ~scalar indexing]
- mode: wrong_result
  component: cudnn
  says: [Results mismatch between different convolution algorithms]
- mode: wrong_result
  component: xla
  says: ["Difference at ..., expected", Results do not match the reference]

- mode: wrong_result
  component: inductor
  says: &wrong
    - ~((wrong|wrongly|incorrect|incorrectly|inaccurate|imprecise|garbage|nonsense|miscompiles|miscompilation))
    - ~((inconsistent|inconsistency|discrepancy|discrepancies|disagree|disagrees|diverges|divergence))
    - ~((differ|differs|differing|mismatch|mismatches|mismatched|nondeterministic|non deterministic))
    - ~((different|unexpected|bad|corrupt|corrupted)) ((result|results|output|outputs|value|values|answer|answers))
    - ~((different|unexpected|bad|corrupt|corrupted)) ((gradient|gradients|numbers|numerical|behavior|behaviour))
    - ~((results|result|outputs|output|values|gradients|gradient)) ... ((different|vary|varies|not the same))
    - ~((not|t)) ((match|agree))
    - ~((less accurate|less precise|loses precision|loss of precision|precision loss|off by|numerical error))
    - ~((precision|accuracy|numerical)) ((issue|issues|problem|problems))
    - ~((poor|bad|low|awful|worse)) ((accuracy|precision))
    - ~((NaN|NaNs))
    - ~((结果不一致|结果不同|结果错误|精度|結果が異なる|falsche Ergebnisse|resultados diferentes))
  beside: [~torch.compile, ~inductor]
  unless: &not_about_values [~feature request, ~((documentation|docs|docstring)) ((says|is wrong|is incorrect))]
- mode: wrong_result
  component: cudnn
  says: *wrong
  beside: ["~((disabling|disable|without)) cuDNN", "~cuDNN ((disabled|is disabled|turned off|enabled False))"]
  unless: *not_about_values
- mode: wrong_result
  component: unknown
  says: *wrong
  beside: ["~((GPU|GPUs|CUDA|CuPy|CuArray|CPU|JAX|jit|torch|PyTorch|NumPy|Triton|XLA))"]
  unless: *not_about_values

- mode: environment
  component: cuda_runtime
  says:
    - ~((is available|CUDA functional)) ((returns|is|gives)) False
    - ~((not|t)) ((detect|see|find|recognize|recognise)) ((the|my|any|a)) ((GPU|GPUs))
    - ~((GPU|GPUs)) ((is not|are not|not)) ((detected|found|recognized|recognised|visible))
- mode: out_of_memory
  component: allocator
  says: ["~((out of memory|out of GPU memory|OOM|OOMs|显存不足))"]
- mode: device_fault
  component: cuda_runtime
  says: ["~((IMA|IMAs|device side assert))"]
- mode: crash
  component: unknown
  named: true
  says: ["~((segfault|segfaults|segfaulting|seg fault|core dump|kernel died|kernel dies|crashes silently|crashing silently))"]
- mode: timeout
  component: unknown
  named: true
  says: ["~((hang|hangs|hanging|deadlock|deadlocks|freezes|never returns|never finishes|never completes))"]
- mode: kernel_compile
  component: gpucompiler
  says: &not_compiled
    - ~((fails|fail|failed|unable)) to compile
    - ~((error|errors|fails)) ((when|while)) compiling
    - ~((compilation|LLVM)) ((error|fails|failure))
  beside: ["~((Julia|jl|CuArray))"]
- mode: kernel_compile
  component: unknown
  named: true
  says: *not_compiled
  beside: ["~((kernel|kernels|Triton|NVRTC|PTX))"]

# Two devices, and what each gives, with no word of a failure or of speed.
- mode: wrong_result
  component: unknown
  says:
    - ~((returns|return|gives|give|yields|produces|outputs|prints|computes|comes out)) ... ((CPU|NumPy|SciPy|host))
    - ~((CPU|NumPy|SciPy)) ... ((returns|gives|yields|produces|outputs|prints|wraps))
  beside: ["~((GPU|CUDA|CuPy|CuArray))"]
  unless: ["~((slow|slower|faster|speed|performance|feature request|fails|raises|throws|crashes|how))"]

# Last, because the CPU half of a comparison prints it too.
- mode: environment
  component: cuda_runtime
  says: [No GPU/TPU found, CUDA-enabled jaxlib is not installed]
