"""The config's JSON Schema, made from the classes that check it."""

import inspect
from typing import Any

from audiofx.audio.options import AudioOptions
from audiofx.config.draft import Document
from audiofx.schema import Options
from audiofx.stages import STAGES
from audiofx.storage.options import OutputOptions


def json_schema() -> dict[str, Any]:
    sections: list[type[Options]] = [Document, AudioOptions, OutputOptions]
    definitions = {model.__name__: model.model_json_schema() for model in sections}
    for stage in STAGES.values():
        schema = stage.Keys.model_json_schema()
        definitions |= schema.pop("$defs", {})
        about = {"title": stage.__name__, "description": inspect.getdoc(stage)}
        definitions[stage.__name__] = schema | about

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
