"""The numba plumbing under our own CPU code: compiling, threads, SIMD and transposes."""
