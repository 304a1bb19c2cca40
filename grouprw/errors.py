"""The exceptions that users are meant to see."""


class InputError(Exception):
    """A fault in what the user supplied. The command line prints its message without a traceback."""


class ModelUnavailable(InputError):
    """A pretrained model could not be fetched or built."""

    def __init__(self, model: str, cause: str) -> None:
        super().__init__(
            f"the pretrained model {model} cannot be loaded: {cause}\n"
            "Check its name. On a node with no internet, run `grouprw prepare` first on one that has it."
        )
        self.cause = cause
