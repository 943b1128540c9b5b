"""The one error type for mistakes that a user can mend."""


class InputError(ValueError):
    """A bad file, argument or setting. The message names the cause and, where known, the cure."""
