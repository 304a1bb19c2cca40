"""The exceptions that users are meant to see."""


class InputError(Exception):
    """A fault in what the user supplied. The command line prints its message without a traceback."""


class ModelUnavailable(InputError):
    """A pretrained model could not be fetched or built."""
