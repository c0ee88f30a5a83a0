"""The No-U-Turn sampler, on JAX log densities that share no code with the other engines."""
