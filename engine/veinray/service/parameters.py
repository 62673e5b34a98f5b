"""Fields that several routes take."""

from typing import Annotated

from fastapi import File, Form, Query, UploadFile

Uploads = Annotated[list[UploadFile], File(description="One or more PNG, BMP, JPEG, TIFF or PGM files of one person.")]
Label = Annotated[str, Form()]
Where = Annotated[
    list[str],
    Query(default_factory=list, description="NAME=VALUE. Several values of one name: any; several names: all."),
]
