"""All the ops that are not in the core, each a forward function beside its derivative rules.

This package knows NumPy and nothing of tensors or safety checks.
"""
