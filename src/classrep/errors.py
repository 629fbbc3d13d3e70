"""The exceptions that bad input raises. Each message names the cause and the way out."""


class ClassrepError(ValueError):
    """Something that the user can put right."""


class ImageError(ClassrepError):
    """One image can't be read. The message gives the cause alone; callers add the image's name."""


class ModelFileError(ClassrepError):
    """A model file is missing, damaged, too new, or can't be written."""


_on_command_line = False


def address_command_line() -> None:
    """From now on, word advice for someone who types commands."""
    global _on_command_line
    _on_command_line = True


def worded(*, python: str, command: str) -> str:
    """Give a piece of advice in the terms that this user has: Python's names, or the command line's."""
    return command if _on_command_line else python


def multi_label_advice() -> str:
    way = worded(python='`task="multi-label"`', command="--task multi-label")
    return f"For images that have several labels, use {way}."


def option(name: str) -> str:
    """Name an option that is a keyword argument in Python and a flag on the command line."""
    return worded(python=f"`{name}`", command=f"--{name.replace('_', '-')}")
