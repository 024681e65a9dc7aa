"""The kernels of `tegula.ops`. They are plain pointer code: the compiler adds TMA, a producer warp and persistence."""
