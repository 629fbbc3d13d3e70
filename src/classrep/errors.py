"""The exceptions that bad input raises. Each message names the cause and the way out."""


class ClassrepError(ValueError):
    """Something that the user can put right."""


class ImageError(ClassrepError):
    """One image can't be read. The message gives the cause alone; callers add the image's name."""


class ModelFileError(ClassrepError):
    """A model file is missing, damaged, too new, or can't be written."""
