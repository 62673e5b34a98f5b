"""Keys, the desk, subjects and the audit trail, over HTTP."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import quote

import numpy as np
import pytest

from benchmarks.serving import ADMIN_TOKEN, TOKEN, serving
from tests.support import encoded, everything, hands, image, name, wait_until
from veinray import Gallery
from veinray.errors import InputError, UsageError

BLANK = np.zeros((99, 99), np.uint8)


def uploads(*pictures):
    return [("image", ("capture.png", encoded(pixels))) for pixels in pictures]


@pytest.fixture(scope="module")
def keys(service, served):
    """Added while it runs."""
    return {role: Gallery(served).add_key(f"{role} desk", role) for role in ("search", "enroll", "admin")}


def test_each_role_may_do_what_it_says_and_no_more(service, keys):
    searching = {"/v1/identify", "/v1/verify", "/v1/info", "/metrics", "/healthz", "/readyz"}
    paths = service.client().get("/openapi.json").json()["paths"]
    for key, expected in [
        (keys["search"], searching),
        (TOKEN, searching | {"/v1/explain"}),
        (keys["enroll"], searching | {"/v1/explain", "/v1/enroll"}),
        (keys["admin"], set(paths)),
        (ADMIN_TOKEN, set(paths)),
        (keys["admin"][:-1] + "x", {"/healthz", "/readyz"}),
        ("vr_" + "0" * 64, {"/healthz", "/readyz"}),
    ]:
        with service.client(key) as client:
            statuses = [(path, client.request(method, path).status_code) for path in paths for method in paths[path]]
        assert {path for path, status in statuses if status not in (401, 403)} == expected


def test_only_a_hash_is_stored_and_a_name_is_used_once(served, keys):
    gallery = Gallery(served)
    assert [key.role for key in gallery.list_keys() if key.name.endswith("desk")] == ["admin", "enroll", "search"]
    assert not any(key[3:].encode() in everything(served / "keys") for key in keys.values())
    for arguments in [("admin desk", "search"), ("x", "root"), (" ", "search"), ("VEINRAY_TOKEN", "search")]:
        with pytest.raises(UsageError):
            gallery.add_key(*arguments)
    with pytest.raises(InputError, match="no key named"):
        gallery.revoke_key("nobody")


def test_a_revoked_key_is_refused_within_a_second_by_every_replica(service, served, keys):
    key = Gallery(served).add_key("lost", "admin")
    environment = {variable: value for variable, value in os.environ.items() if not variable.endswith("_TOKEN")}
    with serving(served, environment=environment) as second:
        assert "Token" not in second.log
        clients = [replica.client(key) for replica in (service, second)]
        assert [client.get("/v1/info").status_code for client in clients] == [200, 200]
        Gallery(served).revoke_key("lost")
        time.sleep(0.6)
        assert [client.get("/v1/info").status_code for client in clients] == [401, 401]
        assert second.client(keys["search"]).get("/v1/info").status_code == 200


def test_the_trail_names_the_key_of_each_request_in_a_batch(service, served, keys):
    start, senders = datetime.now(UTC).isoformat(), [*keys.values(), TOKEN]
    names = ["search desk", "enroll desk", "admin desk", "VEINRAY_TOKEN"]
    clients, files = list(map(service.client, senders)), [uploads(image(n, 2)) for n in range(4)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: clients[n % 4].post("/v1/identify", files=files[n % 4]), range(8)))
    clients[0].post("/v1/verify", files=files[0], data={"subject": name(0)})
    clients[1].post("/v1/enroll", files=uploads(image(40)), data={"subject": "brief"})
    clients[2].post("/v1/erase", json={"subjects": ["brief"]})
    wait_until(lambda: len(Gallery(served).audit(since=start)) == 11, 10)
    records, since = [], start
    while since:
        page = clients[2].get("/v1/audit", params={"since": since, "limit": 4}).json()
        records, since = records + page["records"], page["next"]
    assert records == list(map(vars, Gallery(served).audit(since=start))) and not any(r["user"] for r in records)
    assert {(r["key"], r["subject"]) for r in records[:8]} == {(key, name(n)) for n, key in enumerate(names)}
    assert [(r["operation"], r["key"]) for r in records[8:]] == list(
        zip(["verify", "enroll", "erase"], names, strict=False)
    )
    assert len(clients[2].get("/v1/audit", params={"since": start, "subject": name(3)}).json()["records"]) == 2


def test_the_desk_enrols_all_or_none_and_says_what_to_do(service, keys):
    form = {"subject": "patient", "instance": ["left", "right"], "attributes": ["site=north", "year=1980"]}
    with service.client(keys["enroll"]) as client:

        def enroll(*pictures):
            return client.post(
                "/v1/enroll?all_or_none=true&reject_duplicates=true", files=uploads(*pictures), data=form
            )

        retake, known = enroll(image(41), BLANK), enroll(image(41), image(3, 2))
        assert (retake.status_code, retake.json()["code"], retake.json()["existing_subject"]) == (422, "blank", None)
        listed = [(rejection["path"], rejection["code"]) for rejection in retake.json()["rejections"]]
        assert listed == [("capture.png #1", "withheld"), ("capture.png #2", "blank")]
        assert (known.status_code, known.json()["code"], known.json()["existing_subject"]) == (
            422,
            "duplicate",
            name(3),
        )
        reports = [enroll(image(41), image(42)).json() for _ in range(2)]
        assert [(report["enrolled"], report["already_there"]) for report in reports] == [(2, 0), (0, 2)]
        assert enroll(image(42), BLANK).status_code == 422 and "one for each" in enroll(image(41)).text

        found = client.post(
            "/v1/identify?where=site=north&where=site=east&where=year=1980", files=uploads(image(41, 1))
        )
        assert [(c["subject"], c["instance"]) for c in found.json()["candidates"]] == [("patient", "left")]
        assert client.post("/v1/identify?where=site=east", files=uploads(image(41, 1))).json()["decision"] == "no_match"
        assert client.post("/v1/identify?where=stie=north", files=uploads(image(41, 1))).status_code == 422


def test_an_unlike_image_is_refused_admitted_or_reported(service, keys):
    with service.client(keys["enroll"]) as client:

        def enroll(hand, query="", **labels):
            return client.post(f"/v1/enroll{query}", files=uploads(image(hand)), data={"subject": "u"} | labels).json()

        assert enroll(43, instance="left")["unlike"] == [] and enroll(44, instance="left")["code"] == "unlike"
        assert enroll(44, "?allow_unlike=true", instance="left")["enrolled"] == 1
        assert enroll(45)["unlike"] == ["capture.png"]


def test_two_hands_add_up(service, served):
    Gallery(served).enroll([image(46), image(47)], subject="both")
    with service.client() as client:
        for path, form in [("identify", None), ("verify", {"subject": "both"})]:
            found = [
                client.post(f"/v1/{path}", files=uploads(*(image(hand, 1) for hand in shown)), data=form).json()
                for shown in ([46], [47], [46, 47])
            ]
            left, right, together = ((one.get("candidate") or one["candidates"][0])["score"] for one in found)
            assert together > max(left, right) and found[2]["subject"] == "both"


@pytest.mark.parametrize("subject", ["ward/7//a?b#c%2F 手+/", ".."])
def test_a_subject_with_any_id_is_shown_changed_renamed_and_merged(service, served, keys, subject):
    gallery, url = Gallery(served), "/v1/subjects/" + quote(subject, safe="").replace(".", "%2E")
    gallery.enroll(image(48), subject=subject, restore_erased=True)
    gallery.enroll(hands([49]), restore_erased=True)
    with service.client(keys["admin"]) as client:
        changed = client.patch(url, json={"attributes": {"site": "south", "year": 1975}}).json()
        assert changed == client.get(url).json() and changed["attributes"] == {"site": "south", "year": "1975"}
        assert client.get("/v1/subjects?where=year=1975").json() == {"subjects": [changed], "next": None}
        for refused in ({"subject": name(49)}, {}, {"merge": True}, {"subject": "x", "attributes": {"typo": None}}):
            assert client.patch(url, json=refused).status_code == 422
        assert client.patch(url, json={"subject": "x", "attributes": {"year": None}}).json()["subject"] == "x"
        merged = client.patch("/v1/subjects/x", json={"subject": name(49), "merge": True}).json()
        assert (merged["attributes"], len(merged["samples"])) == ({"site": "south"}, 2)
        assert client.get(url).status_code == 404 and "ward" not in client.get("/metrics").text
        assert 'path="/v1/subjects/{subject}"' in client.get("/metrics").text
        assert client.post("/v1/erase", json={"subjects": [name(49)]}).json()["templates"] == 2


def test_pages_hold_every_subject(service, served, keys):
    listed, query = [], {}
    with service.client(keys["admin"]) as client:
        while query.get("after", True):
            page = client.get("/v1/subjects", params=query | {"limit": 5}).json()
            listed, query = listed + [one["subject"] for one in page["subjects"]], {"after": page["next"]}
    assert listed == sorted({sample.subject for sample in Gallery(served).list()})
