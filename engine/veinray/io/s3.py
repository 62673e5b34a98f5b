"""The S3 clients, which share one region and endpoint: Arrow's for files, deltalake's for commits, and botocore's."""

import os
from functools import cache

from pyarrow import fs

_DEFAULT_REGION = "us-east-1"  # as in AWS's own tools; other servers mostly accept it


def region() -> str:
    """From the environment, or else from the AWS profile. Left to itself, each client looks in other places."""
    given = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return given or _profile_region(os.environ.get("AWS_CONFIG_FILE"), os.environ.get("AWS_PROFILE"))


def file_system() -> fs.FileSystem:
    """Credentials come from the standard AWS sources."""
    return _file_system(region(), os.environ.get("AWS_ENDPOINT_URL"))


def abort_uploads(folder: str) -> int:
    """Discard the unfinished multipart uploads under a folder, and count them. A listing of objects shows none."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    bucket, _, prefix = f"{folder.removeprefix('s3://')}/".partition("/")
    try:
        client = Session().create_client("s3", region(), endpoint_url=os.environ.get("AWS_ENDPOINT_URL"))
        pages = client.get_paginator("list_multipart_uploads").paginate(Bucket=bucket, Prefix=prefix)
        uploads = [upload for page in pages for upload in page.get("Uploads", [])]
        for upload in uploads:
            client.abort_multipart_upload(Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])
    except (BotoCoreError, ClientError) as error:
        raise OSError(
            f"cannot discard unfinished uploads, which needs s3:ListBucketMultipartUploads and "
            f"s3:AbortMultipartUpload ({error})"
        ) from error
    return len(uploads)


@cache
def _file_system(region: str, endpoint: str | None) -> fs.FileSystem:
    return fs.S3FileSystem(region=region, endpoint_override=endpoint)


@cache
def _profile_region(config_file: str | None, profile: str | None) -> str:
    """botocore reads the two variables itself. They are arguments so that the cache follows them."""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        return Session().get_config_variable("region") or _DEFAULT_REGION
    except BotoCoreError as error:
        raise OSError(f"cannot read the AWS configuration: {error}") from error
