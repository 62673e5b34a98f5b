import numpy as np
from playwright.sync_api import expect, sync_playwright

from benchmarks.serving import TOKEN
from tests.support import encoded, image, program
from veinray import Gallery

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "<img src=x onerror=alert(1)>"


def test_a_person_can_review_a_match_a_stranger_and_a_bad_capture(service, served):
    Gallery(served).enroll(image(30), subject=MARKUP)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=QUIET) as browser,
    ):
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(service.url)

        def choose(pixels):
            page.set_input_files("#file", {"name": "capture.png", "mimeType": "image/png", "buffer": encoded(pixels)})

        choose(image(30, 1))
        expect(page.locator("#reason")).to_contain_text("token")
        page.fill("#token", TOKEN)
        page.press("#token", "Enter")
        expect(page.locator("#decision")).to_have_text(f"Match: {MARKUP}", timeout=30_000)
        assert (
            page.locator("#stages img").count(),
            page.locator("#candidates tr").count(),
            page.locator("#candidates img").count(),
        ) == (5, 10, 0)
        first = page.get_attribute("#overlay", "src")
        page.locator("#candidates button").nth(1).click()
        assert page.get_attribute("#overlay", "src") != first

        drop = "b => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(b)], 'a.png')); return d; }"
        page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(drop, list(encoded(image(50))))})
        expect(page.locator("#decision")).to_have_text("No match")
        choose(np.zeros((99, 99), np.uint8))
        expect(page.locator("#reason")).to_contain_text("blank")
        expect(page.locator("#found")).to_be_hidden()
    assert not errors and all(url.startswith((service.url, "data:")) for url in requests)
