"""Sparse 3D convolution. `plain` defines it; `cpu` and `gpu` are fused forms of the same sum."""
