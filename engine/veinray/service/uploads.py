"""From uploaded files to captures, with a bound on the pixels that requests decode at the same time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import UploadFile
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from veinray.inputs.capture import Capture
from veinray.inputs.images import count_pixels
from veinray.limits import MAX_DECODED_PIXELS, MAX_IMAGES_AT_ONCE


class PixelBudget:
    """A small file can hold a large picture, so the size of an upload does not bound the memory that it needs."""

    def __init__(self) -> None:
        self._free = MAX_DECODED_PIXELS
        self._released = asyncio.Event()

    @asynccontextmanager
    async def admit(self, uploads: list[UploadFile]) -> AsyncIterator[list[Capture]]:
        """Wait until there is room to decode these. Small requests pass large ones that are waiting."""
        if len(uploads) > MAX_IMAGES_AT_ONCE:
            raise HTTPException(413, f"the request has more than the limit of {MAX_IMAGES_AT_ONCE} images")
        captures, pixels = await run_in_threadpool(_read, uploads)
        if pixels > MAX_DECODED_PIXELS:
            limit = MAX_DECODED_PIXELS // 10**6
            raise HTTPException(413, f"the request's images have more than the limit of {limit} megapixels in all")
        while pixels > self._free:
            self._released.clear()
            await self._released.wait()
        self._free -= pixels
        try:
            yield captures
        finally:
            self._free += pixels
            self._released.set()


def _read(uploads: list[UploadFile]) -> tuple[list[Capture], int]:
    """Bytes only: nothing that a client sends is ever taken for a path. Files of one name are told apart by place."""
    captures, pixels = [], 0
    names = [upload.filename or "image" for upload in uploads]
    for number, (upload, name) in enumerate(zip(uploads, names, strict=True), 1):
        data = upload.file.read()
        upload.file.close()
        captures.append(Capture(data, name=name if names.count(name) == 1 else f"{name} #{number}"))
        pixels += count_pixels(data)
    return captures, pixels
