"""The route that enrols."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Form

from veinray.errors import UsageError
from veinray.gallery.api import Gallery
from veinray.inputs.attributes import one_value_each, split_pair
from veinray.inputs.capture import subject_id
from veinray.results import Enrolment
from veinray.service.batcher import Batcher
from veinray.service.guard import MAX_ACTIVE
from veinray.service.parameters import Label, Uploads
from veinray.service.problems import RefusedEnrolmentError
from veinray.service.uploads import PixelBudget

Instances = Annotated[list[str], Form(default_factory=list, description="One for all the images, or one for each.")]
Values = Annotated[list[str], Form(default_factory=list, description="NAME=VALUE, kept for the subject.")]


def add_enrolling(api: APIRouter, gallery: Gallery, thread: Executor) -> None:
    # Its own budget, so that an enrolment that waits for another writer holds up no search.
    enrolments, pixels = Batcher(gallery.enroll_each, thread, most=MAX_ACTIVE), PixelBudget()

    @api.post("/v1/enroll")
    async def enroll(
        image: Uploads,
        subject: Label,
        instance: Instances,
        attributes: Values,
        session: Annotated[str | None, Form()] = None,
        all_or_none: bool = False,
        reject_duplicates: bool = False,
        restore_erased: bool = False,
        allow_unlike: bool = False,
    ) -> Enrolment:
        """Add samples of one subject. It is 200 if any is stored, or with `all_or_none` if all are."""
        subject_id(subject)
        if len(instance) not in (0, 1, len(image)):
            raise UsageError(
                f"instance: given {len(instance)} times for {len(image)} images; give one, or one for each"
            )
        instances = instance if len(instance) > 1 else (instance or [""]) * len(image)
        values = one_value_each(map(split_pair, filter(None, attributes)))
        async with pixels.admit(image) as captures:
            report = await enrolments.submit(
                [
                    replace(capture, subject=subject, instance=own or None, session=session)
                    for capture, own in zip(captures, instances, strict=True)
                ],
                attributes=values,
                all_or_none=all_or_none,
                reject_duplicates=reject_duplicates,
                restore_erased=restore_erased,
                allow_unlike=allow_unlike,
            )
        if report.rejected == len(image) or (all_or_none and report.rejected):
            raise RefusedEnrolmentError(report.rejections)
        return report
