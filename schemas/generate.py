"""Write the published contracts from the code's own definitions: `make schemas`."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from veinray import Gallery, results
from veinray.inputs.manifest import COLUMNS
from veinray.limits import MAX_LABEL_LENGTH
from veinray.service.app import create_app
from veinray.service.guard import Tokens
from veinray.stages.catalogue import STAGES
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
)


def contracts() -> dict[str, str]:
    columns = {name: {"type": "string", "description": meaning} for name, meaning in COLUMNS.items()}
    for name in ("subject", "instance", "session"):
        columns[name]["maxLength"] = MAX_LABEL_LENGTH
    parquet = [
        {"name": f.name, "type": str(f.type), "nullable": f.nullable, "description": f.metadata[b"comment"].decode()}
        for f in LABELS
    ]
    parquet += [
        {"name": name, "type": "binary", "nullable": False, "description": meaning, "since_extractor": stage.since}
        for stage in STAGES
        for name, meaning in stage.columns.items()
    ]
    documents = {
        f"{name.lower()}.schema.json": TypeAdapter(getattr(results, name)).json_schema() for name in RECORDS
    } | {
        "manifest.schema.json": {
            "title": "A row of a manifest",
            "type": "object",
            "required": ["path"],
            "properties": columns,
        },
        "parquet-columns.json": {"format": FORMAT_VERSION, "columns": parquet},
        "state.schema.json": TypeAdapter(State).json_schema(),
        "openapi.json": create_app(Gallery("unused"), Tokens("unused")).openapi(),
    }
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for name, text in contracts().items():
        (Path(__file__).parent / name).write_text(text)
