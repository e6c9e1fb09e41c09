"""The one exception that blames the input and not the program."""


class InputError(ValueError):
    """Bad data or options. The message names the cause and, where there is one, the remedy."""
