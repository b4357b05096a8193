"""What singa raises and warns of."""


class Error(Exception):
    """Something has failed in singa. The message is the one that the `singa` command prints."""


class InputError(Error, ValueError):
    """A job, a model, some data or an argument is wrong."""


class OutOfMemoryError(Error, MemoryError):
    """The machine or its GPU has too little memory for the work."""


class Notice(UserWarning):
    """Something that you should know, such as that new data is unlike the training data."""
