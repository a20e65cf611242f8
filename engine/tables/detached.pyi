"""Only kernels use it."""
