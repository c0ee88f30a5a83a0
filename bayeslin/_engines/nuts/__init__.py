"""The No-U-Turn sampler, on JAX densities that share no code with the other engines."""
