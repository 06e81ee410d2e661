"""npu_ops."""
