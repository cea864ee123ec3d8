"""The graders that are copied into every task. Standard library only, Python 3.8 or newer."""


class VerifierFault(Exception):
    """A fault of the task or its settings, not of the agent's patch. No reward may be written for it."""
