"""The 910B and the 910_93: the Conv3DV2 operator, and the single-core library."""
