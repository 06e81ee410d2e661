"""Runs a user's Ascend C operator, host tiling and kernel, in a sandbox."""
