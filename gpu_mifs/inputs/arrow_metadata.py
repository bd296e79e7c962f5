"""What an Arrow schema says of its columns: lists of tokens, Spark's vectors, Hugging Face's classes."""

import json
from typing import Any

import pyarrow as pa

from gpu_mifs._helpers.arrow import is_list
from gpu_mifs.inputs.traits import NO_TRAITS, TOKENS, Traits

VECTOR_FIELDS = ["type", "size", "indices", "values"]


def traits_in(schema: pa.Schema) -> Traits:
    vectors = {
        name: None
        for name, kind in zip(schema.names, schema.types, strict=True)
        if kind.num_fields == len(VECTOR_FIELDS) and [field.name for field in kind] == VECTOR_FIELDS
    }
    described = (
        json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    )
    class_names = {name: names for name, feature in described.items() if (names := _class_names(feature))}
    forms = {name: TOKENS for name, kind in zip(schema.names, schema.types, strict=True) if is_list(kind)}
    if not (vectors or class_names or forms):
        return NO_TRAITS
    return Traits(forms=forms, vectors=vectors, class_names=class_names)


def _class_names(feature: Any) -> list[str] | None:
    """Of a `ClassLabel`, or of a list of them."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    if isinstance(feature.get("feature"), dict):
        return _class_names(feature["feature"])
    return feature["names"] if feature.get("_type") == "ClassLabel" else None
