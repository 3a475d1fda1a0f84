"""What kernels stand on: compiling, SIMD, memory and threads."""
