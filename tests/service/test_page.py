import os
import re
import subprocess
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.serving import ADMIN_TOKEN, TOKEN
from tests.support import ROOT, encoded, image, name, program, wait_until
from veinray import Gallery
from veinray.cluster.connection import free_port

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "<img src=x onerror=alert(1)>"
DROP = """files => {
  const transfer = new DataTransfer();
  files.forEach((bytes, at) => transfer.items.add(new File([new Uint8Array(bytes)], `${at}.png`)));
  return transfer;
}"""

# The service under /up/, and its page before a service that is down, or before a sign-in page. nginx allows 1 MiB.
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {
    listen 127.0.0.1:PORT;
    location /up/ { proxy_pass SERVICE/; }
    ADVISED
    location /down/ { proxy_pass SERVICE/; }
    location /down/v1/ { proxy_pass http://unix:stopped.sock; }
    location /portal/ { proxy_pass SERVICE/; }
    location /portal/v1/ { default_type text/html; return 200 "<h1>Sign in</h1>"; }
  }
}
"""

ADVISED = re.search(r"```nginx(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)[1]
ADVISED = ADVISED.replace("http://127.0.0.1:8000", "SERVICE")

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=QUIET) as launched,
    ):
        yield launched


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_page() as opened:
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors


@pytest.fixture
def proxy(service, tmp_path):
    """nginx's process and its URL."""
    port = str(free_port())
    (tmp_path / "nginx.conf").write_text(
        NGINX.replace("ADVISED", ADVISED).replace("PORT", port).replace("SERVICE", service.url)
    )
    command = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    if os.getuid() == 0:
        command += ["-g", "user root;"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        try:
            wait_until((tmp_path / "nginx.pid").exists, 30)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def choose(page, content):
    data = content if isinstance(content, bytes) else encoded(content)
    page.set_input_files("#file", {"name": "capture.png", "mimeType": "image/png", "buffer": data})


def enter(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def visit(page, url):
    page.goto(url)
    enter(page, TOKEN)


def test_a_person_can_review_a_match_a_stranger_and_a_bad_capture(page, service, served):
    Gallery(served).enroll(image(30), subject=MARKUP)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(service.url)
    choose(page, image(30, 1))
    expect(page.locator("#reason")).to_contain_text("Enter your key")
    for wrong in ("mistyped", "\u624b"):
        enter(page, wrong)
        expect(page.locator("#reason")).to_contain_text("token is wrong")
    enter(page, TOKEN)
    expect(page.locator("#decision")).to_have_text(f"Match: {MARKUP}")
    assert page.locator("#stages img").count() > 1
    assert [page.locator(f"#candidates {part}").count() for part in ("tr", "tr.named", "img")] == [10, 1, 0]
    first = page.get_attribute("#overlay", "src")
    page.locator("#candidates button").nth(1).click()
    assert page.get_attribute("#overlay", "src") != first
    expect(page.locator("#alignment h3")).to_contain_text("not a match")

    choose(page, image(50))
    expect(page.locator("#decision")).to_have_text("No match")
    assert page.locator("#candidates .named, #candidates [aria-pressed=true]").count() == 0
    expect(page.locator("#alignment")).to_be_hidden()
    choose(page, np.zeros((99, 99), np.uint8))
    expect(page.locator("#reason")).to_contain_text("(code: blank)")
    expect(page.locator("#found")).to_be_hidden()
    assert all(url.startswith((service.url, "data:")) for url in requests)


def test_dropped_files_are_one_search_and_ids_stay_whole_on_a_phone(page, service, served):
    Gallery(served).enroll(image(31), subject=(subject := "2027-ward-b-0004217"))
    page.set_viewport_size({"width": 320, "height": 640})
    visit(page, service.url)
    files = [list(b"junk"), list(encoded(image(31, 1)))]
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(DROP, files)})
    expect(page.locator("#decision")).to_have_text(f"Match: {subject}")
    expect(page.locator("#rejected")).to_contain_text("0.png: not a PNG")
    lines = "e => { const r = new Range(); r.selectNodeContents(e); return r.getClientRects().length; }"
    assert [place.evaluate(lines) for place in page.get_by_text(subject, exact=True).all()] == [1, 1, 1]
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_it_shows_an_ambiguous_decision_and_the_likely_cause_of_a_miss(page, service, served):
    for sample, twin in enumerate(("twin a", "twin b")):
        Gallery(served).enroll(image(32, sample), subject=twin)
    visit(page, service.url)
    choose(page, image(32, 2))
    expect(page.locator("#decision")).to_have_text(re.compile(r"Ambiguous: twin [ab] or twin [ab]"))
    assert page.locator("#candidates .named").count() == 2
    choose(page, np.fliplr(image(1, 2)))
    expect(page.locator("#hint")).to_contain_text("mirrored")
    choose(page, image(1, 2))
    expect(page.locator("#decision")).to_have_text(f"Match: {name(1)}")
    expect(page.locator("#hint")).to_have_text("")


def test_a_search_key_gets_decisions_and_no_pictures(page, service, served):
    page.goto(service.url)
    enter(page, Gallery(served).add_key("door", "search"))
    choose(page, image(1, 2))
    expect(page.locator("#decision")).to_have_text(f"Match: {name(1)}")
    expect(page.locator("#hint")).to_contain_text("may not see pictures")
    assert [page.locator(part).count() for part in ("img:visible", "#candidates button", "#candidates tr")] == [
        0,
        0,
        10,
    ]
    choose(page, np.zeros((99, 99), np.uint8))
    expect(page.locator("#decision")).to_have_text("Image rejected")
    expect(page.locator("#reason")).to_contain_text("(code: blank)")


def test_it_shows_any_parts_and_rates_in_words(page, service):
    """The service's own answer, edited on its way to the page."""

    def edit(route):
        body = service.client().post("/v1/explain", files={"image": encoded(image(1, 2))}).json()
        found = body["identification"]
        found["candidates"] = found["candidates"][:5]
        for candidate, rate in zip(found["candidates"], [0, 2.5e-7, 3e-4, 0.1, 0.99], strict=True):
            candidate |= {"fmr": rate, "parts": {"new_part": 0.5}}
        route.fulfill(json=body)

    page.route("**/v1/explain", edit)
    visit(page, service.url)
    choose(page, image(1, 2))
    expect(page.locator("#decision")).to_contain_text(name(1))
    assert page.locator("#headings th").last.inner_text() == "New part"
    rates = ["under 1 in a trillion", "1 in 4 million", "1 in 3,300", "1 in 10", "over 1 in 2"]
    assert page.locator("#candidates td:nth-child(5)").all_inner_texts() == rates


def test_behind_a_proxy_it_works_and_says_what_went_wrong(page, proxy):
    process, url = proxy
    for folder, content, message in [
        ("down", image(1, 2), "no answer from the service (HTTP 502)"),
        ("portal", image(1, 2), "Something other than the service answered"),
        ("up", bytes(2**20 + 1), "refused an upload of this size"),
        ("up", image(1, 2), "best score"),
    ]:
        visit(page, f"{url}/{folder}/")
        choose(page, content)
        expect(page.locator("#reason")).to_contain_text(message)
    process.terminate()
    process.wait()
    choose(page, image(1, 2))
    expect(page.locator("#reason")).to_contain_text("The service cannot be reached")


def test_the_manuals_proxy_settings_pass_ids_and_queries_unchanged(proxy, service, served):
    Gallery(served).enroll(image(33), subject=(subject := "a//b/../c?d %41"))
    with service.client(ADMIN_TOKEN) as client:
        base = f"{proxy[1]}/veinray"
        assert client.get(f"{base}/v1/subjects/{quote(subject, safe='')}").json()["subject"] == subject
        found = client.post(f"{base}/v1/identify?top=2", files={"image": encoded(image(33, 1))}).json()
        assert len(found["candidates"]) == 2 and "veinray review" in client.get(f"{base}/").text
