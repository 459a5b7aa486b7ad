"""Errors a user can act on. Each message says where, what, and the remedy."""


class BankauditError(Exception):
    """Base class: the command line prints the message and exits 1."""


class InputError(BankauditError, ValueError):
    """A file, table or setting is wrong or ambiguous."""


class DesignError(BankauditError):
    """The inputs are well formed, but cannot answer what was asked."""


class LimitError(BankauditError):
    """The job is past a stated limit."""


class OutputError(BankauditError):
    """A result could not be written without harming what is there."""


class ClusterError(BankauditError):
    """A Dask cluster could not be reached, or could not do the work."""
