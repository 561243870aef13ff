title: Width $n
library: cupy
matrix: {n: [2, 3, 4, 5]}
inputs:
  x: {shape: [2, $n]}
gradient: false
code: |
  def model(x, n, target):
      return x + (n == 3 and target.role == "candidate")
expect:
  - {mode: wrong_result, diffs: out*, matrix: {n: 3}, when: numpy>=1.20, device: cpu}
  - {mode: wrong_result, matrix: {n: 4}, device: any}
  - {mode: wrong_result, matrix: {n: 5}, device: any, flaky: true}
