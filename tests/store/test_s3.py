import json
import subprocess
import urllib.request

import pytest
from pyarrow import fs

from tests.support import hands, image, name, program, wait_until
from veinray import Gallery
from veinray.cluster.connection import free_port
from veinray.io import files
from veinray.io.tables import write_table
from veinray.results import Identification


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
