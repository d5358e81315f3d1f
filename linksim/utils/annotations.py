"""Resolves the type annotations of class attributes and parameters."""

import annotationlib
import functools
import sys
import types
import typing
from typing import Any


@functools.lru_cache(maxsize=4096)
def resolve_annotation(cls: type, name: str) -> Any:
    """Return the annotated type of attribute `name` of `cls`, or `Any` if it has none.

    Unlike `typing.get_type_hints(cls)`, this tolerates unresolved names in other annotations.
    """
    for owner in cls.__mro__:
        annotations = annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
        if name in annotations:
            module = sys.modules.get(owner.__module__)
            return evaluate_annotation(annotations[name], vars(module) if module else {})
    return Any


def evaluate_annotation(annotation: object, namespace: dict[str, Any]) -> Any:
    """Return the type that `annotation` means in `namespace`, or `Any` if it cannot be resolved."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace)["value"]
    except NameError, TypeError, AttributeError, SyntaxError:
        return Any
