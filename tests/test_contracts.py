"""What the project promises to others: its schemas, its gallery format and its Kubernetes manifests."""

import json
import os
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from schemas.generate import contracts
from tests.support import ROOT
from veinray import Gallery

STORED = ROOT / "tests/format-1"
KUBERAY = Path(os.environ.get("KUBERAY_SCHEMAS", ROOT.parent / "shared/kuberay"))


def test_the_schemas_are_what_the_code_defines():
    assert {file.name: file.read_text() for file in (ROOT / "schemas").glob("*.json")} == contracts(), (
        "run `make schemas`"
    )


def test_a_gallery_of_format_1_opens_whole_and_answers_as_it_did(tmp_path):
    gallery = Gallery(shutil.copytree(STORED / "gallery", tmp_path / "g"))
    (found,) = gallery.identify(STORED / "probe.png")
    expected = json.loads((STORED / "answer.json").read_text())
    assert (found.subject, found.threshold) == (expected["subject"], expected["threshold"])
    for got, stored in zip(found.candidates, expected["candidates"], strict=True):
        assert {name: getattr(got.parts, name) for name in stored["parts"]} == pytest.approx(stored["parts"], abs=0.01)
        assert got.score == pytest.approx(stored["score"], abs=0.15)  # appearance may no longer outrun the ridges
    assert gallery.check().whole and [sample.subject for sample in gallery.list()] == ["001", "002", "003"]
    assert "erased" in gallery.enroll(STORED / "erased.png", subject="004").rejections[0].cause
    assert gallery.enroll(STORED / "probe.png", subject="002").enrolled == 1


def strict(schema):
    """KubeRay's schemas accept any misspelt field."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: strict(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False} | inner if schema.get("type") == "object" and "properties" in schema else inner
    )


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_the_manifests_pass_kuberays_schemas_strictly(kind):
    if not (file := KUBERAY / f"{kind}s.v1.schema.json").exists():
        pytest.skip("set KUBERAY_SCHEMAS to a folder of KubeRay's schemas")
    schema, text = strict(json.loads(file.read_text())), (ROOT / f"deploy/{kind}.yaml").read_text()
    jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text.replace("volumeMounts", "volumeMount")), schema)
