import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.serving import ADMIN_TOKEN, TOKEN, serving
from tests.support import encoded, hands, image, name, wait_until
from veinray import Capture, Gallery
from veinray.limits import MAX_UPLOAD_BYTES
from veinray.service.guard import MAX_ACTIVE


def upload(subject, sample=2):
    return {"image": ("probe.png", encoded(image(subject, sample)))}


def test_it_answers_as_python_does_and_batches_what_arrives_together(service, served):
    expected = Gallery(served).identify([Capture(image(subject, 2), name="probe.png") for subject in range(15)])
    with service.client() as client, ThreadPoolExecutor(15) as threads:
        got = list(
            threads.map(lambda files: client.post("/v1/identify", files=files).json(), list(map(upload, range(15))))
        )
        metrics = client.get("/metrics").text
        assert client.post("/v1/verify", files=upload(1), data={"subject": name(1)}).json()["decision"] == "match"
    assert got == list(map(asdict, expected))
    batches, searches = (float(re.search(rf"veinray_batch_size_{part} (\S+)", metrics)[1]) for part in ("count", "sum"))
    assert batches < searches and "person" not in metrics


def test_only_health_and_the_page_need_no_token_and_changes_need_the_second(service):
    with service.client("wrong") as stranger, service.client() as searcher:
        assert [stranger.get(path).status_code for path in ("/healthz", "/", "/v1/info", "/metrics")] == [
            200,
            200,
            401,
            401,
        ]
        posts = ("identify", "verify", "explain", "enroll", "erase")
        assert {stranger.post(f"/v1/{path}", files=upload(1)).status_code for path in posts} == {401}
        assert {searcher.post(f"/v1/{path}", json={"subjects": [name(1)]}).status_code for path in posts[3:]} == {403}


def test_changes_from_here_and_from_other_processes_show_at_once(service, served):
    with service.client(ADMIN_TOKEN) as client:

        def who(subject):
            return client.post("/v1/identify", files=upload(subject)).json()["subject"]

        assert client.post("/v1/enroll", files=upload(30, 0), data={"subject": "=a/b"}).json()["enrolled"] == 1
        Gallery(served).enroll(hands([31]))
        assert (who(30), who(31)) == ("=a/b", name(31))
        assert client.post("/v1/erase", json={"subjects": ["=a/b"]}).json()["templates"] == 1
        Gallery(served).erase(name(31))
        assert (who(30), who(31)) == (None, None)


def uploads(*pictures):
    return [("image", (f"{number}.png", encoded(pixels))) for number, pixels in enumerate(pictures)]


def test_several_images_are_one_search(service):
    blank = np.zeros((99, 99), np.uint8)
    with service.client() as client, ThreadPoolExecutor(6) as threads:

        def search(path, hand, **form):
            return client.post(f"/v1/{path}", files=uploads(image(50), blank, image(hand, 2)), data=form).json()

        found = list(threads.map(search, ["identify"] * 6, range(6)))
        verified, review = search("verify", 1, subject=name(1)), search("explain", 1)
    assert [record["subject"] for record in found] == list(map(name, range(6)))
    for record in (found[1], verified, review["identification"]):
        assert (record["decision"], record["probe"]) == ("match", "0.png, 1.png, 2.png")
        assert record["error"].startswith("1.png: ")
    assert {title.rpartition(" ")[2] for title in review["stages"]} == {"1", "2", "3"} and review["overlays"]


def test_several_images_are_one_enrolment_and_a_sample_can_be_erased(service, served):
    labels = {"subject": "several", "instance": "left", "session": "2"}
    with service.client(ADMIN_TOKEN) as client:
        files = [*uploads(image(32), image(32, 1)), ("image", ("junk.png", b"junk"))]
        report = client.post("/v1/enroll", files=files, data=labels).json()
        assert (report["enrolled"], [rejection["path"] for rejection in report["rejections"]]) == (2, ["junk.png"])
        first, second = (sample for sample in Gallery(served).list() if sample.subject == "several")
        assert (first.instance, first.session) == ("left", "2")
        assert client.post("/v1/erase", json={"subjects": ["several"], "samples": [first.sample]}).status_code == 422
        assert client.post("/v1/erase", json={"samples": [first.sample]}).json()["templates"] == 1
    assert [sample for sample in Gallery(served).list() if sample.subject == "several"] == [second]


def test_twenty_enrolments_at_once_share_commits_and_each_gets_its_own_answer(service, served):
    files = [upload(subject, 0) for subject in (*range(60, 80), 0, 1)] + [{"image": b"junk"}]
    subjects = [*map(name, (*range(60, 80), 0)), "other", "junk"]
    before = Gallery(served).info()
    with service.client(ADMIN_TOKEN) as client, ThreadPoolExecutor(len(files)) as threads:
        *new, repeated, taken, junk = threads.map(
            lambda own, subject: client.post("/v1/enroll", files=own, data={"subject": subject}), files, subjects
        )
    counts = [(r.json()["enrolled"], r.json()["already_there"], r.json()["rejections"]) for r in (*new, repeated)]
    assert counts == [(1, 0, [])] * 20 + [(0, 1, [])]
    assert (taken.status_code, junk.status_code) == (422, 422) and name(1) in taken.text and "not a PNG" in junk.text
    after = Gallery(served).info()
    assert after.subjects == before.subjects + 20 and after.version - before.version <= 10


def test_no_part_of_a_request_is_ignored(service):
    one, json_body = {"subject": name(1)}, {"Content-Type": "application/json"}
    with service.client(ADMIN_TOKEN) as client:
        cases = [
            ("fpir: belongs in the query", client.post("/v1/identify", files=upload(1), data={"fpir": "0.1"})),
            ("fpri: unknown; the query takes where, top, fpir", client.post("/v1/identify?fpri=0.1", files=upload(1))),
            ("top: given 2 times", client.post("/v1/explain?top=1&top=2", files=upload(1))),
            ("image2: unknown", client.post("/v1/identify", files=upload(1) | {"image2": b"x"})),
            ("subject: belongs in the form", client.post("/v1/verify?subject=a", files=upload(1), data=one)),
            ("subject: given 2 times", client.post("/v1/enroll", files=upload(1), data={"subject": ["a", "b"]})),
            ("sesion: unknown", client.post("/v1/enroll", files=upload(1), data=one | {"sesion": "1"})),
            ("sample: unknown", client.post("/v1/erase", json={"subjects": [name(1)], "sample": "00"})),
            (
                "subjects: given 2",
                client.post("/v1/erase", content='{"subjects":[],"subjects":["a"]}', headers=json_body),
            ),
            ("name the subjects", client.post("/v1/erase", json={})),
            ("subject: unknown", client.get("/v1/info?subject=a")),
            ("no body", client.request("GET", "/v1/info", json=one)),
        ]
    for cause, response in cases:
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text


def test_bad_requests_get_a_4xx_with_the_cause(service, dataset):
    def endless():
        yield b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
        yield from [bytes(2**20)] * 17

    with service.client(ADMIN_TOKEN) as client:
        on_the_server = str(dataset / f"{name(1)}-2.png")
        cases = [
            (422, "not a PNG", client.post("/v1/identify", files={"image": (on_the_server, on_the_server.encode())})),
            (422, "image", client.post("/v1/identify", data={"image": on_the_server})),
            (422, "top", client.post("/v1/identify?top=0", files=upload(1))),
            (422, "same image", client.post("/v1/enroll", files=upload(1, 0), data={"subject": "other"})),
            (404, "nobody", client.post("/v1/verify", files=upload(1), data={"subject": "nobody"})),
            (404, "nobody", client.post("/v1/erase", json={"subjects": ["nobody"]})),
            (413, "MiB", client.post("/v1/identify", files={"image": bytes(MAX_UPLOAD_BYTES)})),
            (
                413,
                "MiB",
                client.post(
                    "/v1/identify", content=endless(), headers={"Content-Type": "multipart/form-data; boundary=x"}
                ),
            ),
        ]
    for status, cause, response in cases:
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


def begin_request(service, token):
    """A connection that has sent all of a search but its last byte, and that byte."""
    request = httpx.Request("POST", service.url, files=upload(1))
    body, connection = request.read(), socket.create_connection(("127.0.0.1", request.url.port))
    headers = "".join(f"{key}: {value}\r\n" for key, value in request.headers.items())
    connection.sendall(
        f"POST /v1/identify HTTP/1.1\r\n{headers}Authorization: Bearer {token}\r\n\r\n".encode() + body[:-1]
    )
    return connection, body[-1:]


def test_stalled_uploads_keep_nobody_out(service):
    with service.client() as client, ExitStack() as held:
        for _ in range(MAX_ACTIVE + 6):
            held.enter_context(begin_request(service, TOKEN)[0])
        assert client.post("/v1/identify", files=upload(1)).json()["subject"] == name(1)


def test_it_is_ready_only_while_the_gallery_is_there(service, served):
    with service.client("wrong") as client, service.client(ADMIN_TOKEN) as admin:
        served.rename(away := served.with_name("away"))
        try:
            gone = [client.get(path) for path in ("/healthz", "/readyz")]
            gone.append(admin.post("/v1/enroll", files=upload(1), data={"subject": "a"}))
        finally:
            away.rename(served)
        assert [response.status_code for response in gone] == [200, 503, 503] and str(served) not in gone[1].text
        assert client.get("/readyz").status_code == 200


def test_by_default_it_is_on_loopback_with_a_new_token_and_finishes_its_requests(original):
    with serving(
        original, environment={key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
    ) as service:
        token = re.search(r"shown only now: (\S{40,})", service.log)[1]
        connection, rest = begin_request(service, token)
        with connection, service.client(token) as client:
            assert client.post("/v1/erase", json={"subjects": ["nobody"]}).status_code == 403
            process = psutil.Process(service.process.pid)

            def listening():
                return {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}

            assert listening() == {"127.0.0.1"}
            process.terminate()
            wait_until(lambda: not listening())
            connection.sendall(rest)
            assert name(1).encode() in connection.makefile("rb").read()


def test_schemathesis_finds_no_server_error(service, tmp_path):
    options = [
        "--checks",
        "not_a_server_error,response_schema_conformance",
        "--max-examples",
        "25",
        "--seed",
        "1",
        "--no-color",
    ]
    command = [
        Path(sys.executable).parent / "schemathesis",
        "run",
        f"{service.url}/openapi.json",
        "-H",
        f"Authorization: Bearer {ADMIN_TOKEN}",
    ]
    result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout
