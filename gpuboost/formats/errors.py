"""What a reader says of a file that it cannot use."""

import contextlib
from collections.abc import Iterator


class ModelFileError(ValueError):
    """A file is damaged, too large, too new, or not a model that gpuboost can hold."""


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    """Whatever goes wrong while a document is taken apart is the document's fault."""
    try:
        yield
    except ModelFileError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ModelFileError(
            f"the model file is damaged: {fault[:300]}. Restore it from a copy, or save it again"
        ) from error
