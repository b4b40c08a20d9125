"""The config's JSON Schema, made from the classes that check it."""

from typing import Any

from pydantic.json_schema import models_json_schema

from audiofx.audio.options import AudioOptions
from audiofx.config.draft import Document
from audiofx.schema import Options
from audiofx.stages import STAGES
from audiofx.storage.options import OutputOptions


def json_schema() -> dict[str, Any]:
    models: list[type[Options]] = [Document, AudioOptions, OutputOptions, *STAGES.values()]
    _, shared = models_json_schema([(model, "validation") for model in models])
    definitions = shared["$defs"]

    def optional(model: type) -> dict[str, Any]:
        return {"anyOf": [{"$ref": f"#/$defs/{model.__name__}"}, {"type": "null"}]}

    def one_or_many(key: dict[str, Any]) -> None:
        key["type"] = ["array", "string"]

    with_keys = {
        "type": "object",
        "properties": {kind: optional(stage) for kind, stage in STAGES.items()},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    document = definitions.pop("Document")
    document["properties"] |= {
        "audio": optional(AudioOptions),
        "stages": {"type": "array", "items": {"anyOf": [{"enum": list(STAGES)}, with_keys]}},
        "output": optional(OutputOptions),
    }
    one_or_many(document["properties"]["input"])
    one_or_many(definitions["OutputOptions"]["properties"]["stages"])
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **document, "title": "audiofx config", "$defs": definitions}
