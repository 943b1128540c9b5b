"""The exception for mistakes that the user can fix."""


class InputError(ValueError):
    """Reports a bad file, argument or setting. The message names the cause and any known fix."""
