"""The libraries that a caller may use, and that aggrow does not import unless it must."""


def is_a(value: object, package: str, *names: str) -> bool:
    """Whether it is of a class of that package with one of those names, or without names of any of its classes."""
    bases = (base for base in type(value).__mro__ if base.__module__.partition(".")[0] == package)
    return any(not names or base.__name__ in names for base in bases)
