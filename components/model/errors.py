"""The two ways in which a command ends without a verdict."""


class InputError(Exception):
    """Bad input or usage: exit status 2. The message names the file, the place, the value and the remedy."""


class CannotComplete(Exception):
    """The input was good, but something outside stood in the way: exit status 3."""
