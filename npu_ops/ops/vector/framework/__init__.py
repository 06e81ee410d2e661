"""The vendor's tile framework, PyPTO: operands, their checks, and expansion into tile ops."""
