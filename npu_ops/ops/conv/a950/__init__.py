"""The Ascend950: one engine for Conv3DV2, QuantConv3D and ExtendConv2D, behind two fronts."""
