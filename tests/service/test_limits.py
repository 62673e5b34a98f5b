"""The limits on time, places and pixels, tried without a server so that each case is exact and quick."""

import asyncio
import io

import httpx
import numpy as np
import pytest
from fastapi import UploadFile
from starlette.exceptions import HTTPException
from starlette.responses import Response

from tests.support import encoded
from veinray.service import guard, uploads
from veinray.service.access import Access, Tokens
from veinray.service.guard import MAX_ACTIVE, Guard


def client_of(app):
    transport = httpx.ASGITransport(Guard(app, Access(Tokens("a", "b"), lambda key: None)))
    return httpx.AsyncClient(transport=transport, base_url="http://service", headers={"Authorization": "Bearer b"})


@pytest.mark.parametrize(
    ("parts", "size", "pause", "status"),
    [(1, 10**6, 30, 408), (500, 1, 0.02, 408), (40, 10**4, 0.02, 200)],
    ids=["silent", "a trickle", "slow but steady"],
)
def test_a_stalled_upload_is_dropped(monkeypatch, parts, size, pause, status):
    monkeypatch.setattr(guard, "STALL_SECONDS", 0.5)

    async def body():
        for _ in range(parts):
            yield bytes(size)
            await asyncio.sleep(pause)

    assert asyncio.run(client_of(Response()).post("/v1/identify", content=body())).status_code == status


def test_overload_is_turned_away_and_passes():
    async def scenario():
        entered, release = asyncio.Semaphore(0), asyncio.Event()

        async def app(scope, receive, send):
            if scope["path"] == "/v1/identify":
                entered.release()
                await release.wait()
            await Response()(scope, receive, send)

        client = client_of(app)
        held = asyncio.gather(*(client.post("/v1/identify") for _ in range(MAX_ACTIVE)))
        for _ in range(MAX_ACTIVE):
            await entered.acquire()
        refusal, change = await client.post("/v1/verify"), await client.post("/v1/enroll")
        assert (refusal.status_code, refusal.headers["retry-after"], change.status_code) == (429, "1", 200)
        release.set()
        assert {response.status_code for response in [*await held, await client.post("/v1/verify")]} == {200}

    asyncio.run(scenario())


def test_decoded_pixels_are_bounded_and_small_requests_pass_large_ones(monkeypatch):
    monkeypatch.setattr(uploads, "MAX_DECODED_PIXELS", 25_000)

    def files(*sides):
        return [UploadFile(io.BytesIO(encoded(np.zeros((side, side), np.uint8)))) for side in sides]

    async def scenario():
        budget, admitted = uploads.PixelBudget(), []

        async def request(*sides):
            async with budget.admit(files(*sides)):
                admitted.append(sides)

        async with budget.admit(files(100, 100)):
            large = asyncio.create_task(request(100))
            await asyncio.sleep(0.2)
            await request(50)
            assert admitted == [(50,)]
        await large
        assert admitted == [(50,), (100,)]
        with pytest.raises(HTTPException, match="megapixels in all"):
            await request(100, 100, 100)

    asyncio.run(scenario())
