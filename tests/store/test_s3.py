import json
import os
import re
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.session import Session
from deltalake.exceptions import DeltaError
from pyarrow import fs

from tests.support import hands, image, name, program, wait_until
from veinray import Gallery
from veinray.cluster.connection import free_port
from veinray.io import files
from veinray.io.s3 import abort_uploads
from veinray.io.tables import write_table
from veinray.results import Identification
from veinray.store.store import Store


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """SeaweedFS on loopback, with a bucket named veins."""
    folder, weed = tmp_path_factory.mktemp("s3"), program("weed")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "key", "secretKey": "secret"}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    options = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        f"-dir={folder}",
        "-s3.config=s3.json",
        "-master.telemetry=false",
    ]
    options += [
        "-volume.max=20",
        "-master.volumeSizeLimitMB=256",
        "-s3.port.iceberg=0",
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]

    def answering():
        try:
            return urllib.request.urlopen(f"{endpoint}/healthz", timeout=1)
        except OSError:
            assert server.poll() is None, (folder / "log").read_text()

    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        server = subprocess.Popen([weed, "server", *options], cwd=folder, stdout=log, stderr=log)
        try:
            variables = {
                "ENDPOINT_URL": endpoint,
                "ACCESS_KEY_ID": "key",
                "SECRET_ACCESS_KEY": "secret",
                "REGION": "us-east-1",
            }
            for variable, value in (variables | {"ALLOW_HTTP": "true", "EC2_METADATA_DISABLED": "true"}).items():
                patch.setenv(f"AWS_{variable}", value)
            wait_until(answering)
            system = fs.S3FileSystem(region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True)
            system.create_dir("veins")
            yield system
        finally:
            server.kill()
            server.wait()


def test_a_gallerys_whole_life_on_s3(s3, dataset, original):
    s3.create_dir("veins/in put")
    fs.copy_files(str(dataset), "veins/in put", destination_filesystem=s3)
    gallery, reader = Gallery("s3://veins/g é"), Gallery("s3://veins/g é/")
    assert gallery.enroll("s3://veins/in put/enroll.csv", modality="dorsal").enrolled == 24
    found = reader.identify("s3://veins/in put/probes.csv")
    assert [r.candidates for r in found] == [r.candidates for r in Gallery(original).identify(dataset / "probes.csv")]
    write_table("s3://veins/out.jsonl", found, Identification)
    assert len(files.open_file("s3://veins/out.jsonl").read().splitlines()) == 15

    assert gallery.enroll("s3://veins/in put", pattern=r"(?P<subject>person-\d+)-[01]").already_there == 24
    gallery.enroll(hands([20]))
    gallery.erase(name(3))
    assert [record.subject for record in reader.identify([image(20, 1), image(3, 2)])] == [name(20), None]
    objects = [entry.path for entry in s3.get_file_info(fs.FileSelector("veins/g é", recursive=True)) if entry.is_file]
    stored = b"".join(s3.open_input_file(path).read() for path in objects)
    assert name(2).encode() in stored and name(3).encode() not in stored

    s3.delete_file(next(path for path in objects if path.endswith(".cache")))
    report = gallery.check()
    assert report.whole and len(report.rebuilt) == 1


def test_keys_attributes_the_trail_and_a_merge_on_s3(s3, original):
    gallery, replica = Gallery("s3://veins/site"), Gallery("s3://veins/site")
    gallery.enroll(hands([20, 21]), modality="dorsal", attributes={"site": "north"})
    key = gallery.add_key("desk", "search")
    assert replica.find_key(key).name == "desk" and gallery.merge(original).added == 24
    gallery.revoke_key("desk")
    gallery.set_audit_days(30)
    assert replica.find_key(key) is None and replica.audit_days() == 30
    assert [r.subject for r in replica.identify(hands([20, 21, 1], (1,)), where="site=north")] == [
        name(20),
        name(21),
        None,
    ]
    gallery.erase(name(20))
    assert [r.subject for r in replica.audit() if r.operation == "identify"] == [None, name(21), None]
    assert gallery.check().whole


def test_an_erasure_discards_its_own_gallerys_unfinished_uploads(s3):
    gallery = Gallery("s3://veins/up")
    gallery.enroll(hands(range(3)), modality="dorsal")
    client = Session().create_client("s3", "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    for key in (
        "up/segments/killed.parquet",
        "up/cache/killed.cache",
        "up/audit/killed.parquet",
        "up2/segments/running.parquet",
    ):
        upload = client.create_multipart_upload(Bucket="veins", Key=key)["UploadId"]
        client.upload_part(Bucket="veins", Key=key, UploadId=upload, PartNumber=1, Body=name(1).encode())
    gallery.erase(name(1))
    assert [upload["Key"] for upload in client.list_multipart_uploads(Bucket="veins")["Uploads"]] == [key]


@pytest.mark.parametrize(
    ("variables", "profile", "expected"),
    [
        ({"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "eu-west-2"}, "eu-west-3", "eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-2"}, "eu-west-3", "eu-west-2"),
        ({}, "eu-west-3", "eu-west-3"),
        ({}, None, "us-east-1"),
    ],
)
def test_every_client_signs_for_the_same_region(tmp_path, monkeypatch, variables, profile, expected):
    regions = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            regions.append(re.search(r"/([^/]+)/s3/aws4_request", self.headers["Authorization"])[1])
            self.send_error(403)

        do_HEAD = do_GET

    (tmp_path / "config").write_text(f"[default]\nregion = {profile}\n" if profile else "")
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        common = {"ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "CONFIG_FILE": str(tmp_path / "config")}
        common |= {
            "ACCESS_KEY_ID": "k",
            "SECRET_ACCESS_KEY": "s",
            "ALLOW_HTTP": "true",
            "EC2_METADATA_DISABLED": "true",
        }
        for variable, value in ({f"AWS_{key}": value for key, value in common.items()} | variables).items():
            monkeypatch.setenv(variable, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for client in (files.exists, abort_uploads, lambda url: Store(url).log._table()):
            regions.clear()
            with suppress(OSError, DeltaError):
                client("s3://veins/g")
            assert set(regions) == {expected}
        server.shutdown()
