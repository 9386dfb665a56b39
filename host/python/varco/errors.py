"""The exceptions that carry no decision. No message quotes a user's content."""


class VarcoError(Exception):
    """The base class of Varco's exceptions."""


class LoadError(VarcoError):
    """The configuration, or one of its policies, cannot be loaded."""

    def __init__(self, message: str, file: str = "", line: int | None = None) -> None:
        super().__init__(message)
        self.file = file
        self.line = line


class StoreError(VarcoError):
    """The store failed outside a check. In a check, a failure blocks the event instead."""


class ClosedError(VarcoError):
    """The guard, interaction or stream is closed, or belongs to the parent of a forked process."""


class UnsupportedError(VarcoError):
    """An adapter cannot enforce the policies in this mode of its framework."""


class PolicyError(VarcoError):
    """Raise this in a policy or a fact source to show its message to the operator."""


class ApprovalError(VarcoError):
    """An approval cannot be read, decided or resumed."""


class ApprovalNotFoundError(ApprovalError):
    """The id is unknown, or the approval is past its retention period."""


class ApprovalPendingError(ApprovalError):
    """The approval has not been decided, so it cannot be resumed."""


class ApprovalClosedError(ApprovalError):
    """The approval was already decided or consumed, or it has expired."""
