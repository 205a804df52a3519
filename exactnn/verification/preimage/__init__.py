"""The set of inputs where a claim holds."""
