"""Write the published contracts from the code's own definitions: `make schemas`."""

import json
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from veinray import Gallery, results
from veinray.inputs.manifest import COLUMNS
from veinray.limits import MAX_LABEL_LENGTH
from veinray.service.access import Tokens
from veinray.service.app import create_app
from veinray.stages.catalogue import STAGES
from veinray.store import attributes, trail
from veinray.store.segments import LABELS
from veinray.store.snapshot import FORMAT_VERSION, State

RECORDS = (
    "Identification",
    "Verification",
    "Duplicate",
    "Stray",
    "Sample",
    "Rejection",
    "Info",
    "Receipt",
    "Operation",
    "Evaluation",
    "Enrolment",
    "Subject",
    "Key",
    "AuditRecord",
    "Merge",
    "Comparison",
)


def described(schema: pa.Schema) -> list[dict]:
    return [
        {"name": f.name, "type": str(f.type), "nullable": f.nullable, "description": f.metadata[b"comment"].decode()}
        for f in schema
    ]


def contracts() -> dict[str, str]:
    columns = {name: {"type": "string", "description": meaning} for name, meaning in COLUMNS.items()}
    for name in ("subject", "instance", "session"):
        columns[name]["maxLength"] = MAX_LABEL_LENGTH
    parquet = described(LABELS)
    parquet += [
        {"name": name, "type": "binary", "nullable": False, "description": meaning, "since_extractor": stage.since}
        for stage in STAGES
        for name, meaning in stage.columns.items()
    ]
    documents = {
        f"{name.lower().removesuffix('record')}.schema.json": TypeAdapter(getattr(results, name)).json_schema()
        for name in RECORDS
    } | {
        "manifest.schema.json": {
            "title": "A row of a manifest",
            "type": "object",
            "required": ["path"],
            "properties": columns,
            "additionalProperties": {"description": "Ignored, unless `enroll --attributes` names the column."},
        },
        "parquet-columns.json": {
            "format": FORMAT_VERSION,
            "columns": parquet,
            "attributes": described(attributes.ROWS),
            "audit": described(trail.RECORDS),
        },
        "state.schema.json": TypeAdapter(State).json_schema(),
        "openapi.json": create_app(Gallery("unused"), Tokens("unused")).openapi(),
    }
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for name, text in contracts().items():
        (Path(__file__).parent / name).write_text(text)
