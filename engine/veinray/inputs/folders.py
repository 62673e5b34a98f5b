"""Folders of images, labelled by their subfolders or by a pattern."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial

from veinray.errors import Code, UsageError
from veinray.inputs.capture import DANGLING_LINK, Capture, Listed
from veinray.io import files

# Pictures in the last few formats cannot be read, but they must be reported and not passed over like Thumbs.db.
_PICTURE = re.compile(r"\.(png|bmp|jpe?g|jpe|tiff?|p[gpn]m|gif|webp|heic|avif|jp2|dcm|raw)$", re.IGNORECASE)
_JUNK_FOLDERS = frozenset({"__macosx", "@eadir", "$recycle.bin", "system volume information"})
_GROUPS = ("subject", "instance", "session", "search")


def read_folder(url: str, shown: str, pattern: str | None, wanted: Sequence[str]) -> Iterator[Listed]:
    """Results call each image `shown`, the folder as the user spelt it, followed by its path within.

    Only the `wanted` labels are read.
    """
    make = partial(_capture, url, shown, _compile(pattern, "subject" in wanted) if pattern else None, wanted)
    for relative in files.walk(url, _JUNK_FOLDERS):
        if _PICTURE.search(relative) or not (files.is_remote(url) or os.path.exists(f"{url}/{relative}")):
            yield make, relative


def _capture(url: str, shown: str, expression: re.Pattern[str] | None, wanted: Sequence[str], relative: str) -> Capture:
    labels: dict[str, str | None] = {}
    labelled, problem = "subject" in wanted, None
    if not _PICTURE.search(relative):  # it may have led to a whole folder of pictures
        problem = DANGLING_LINK
    elif expression and (match := expression.search(relative)):
        labels = {group: text for group, text in match.groupdict().items() if group in wanted}
    elif expression:
        problem = "its path does not match the pattern"
    elif labelled and "/" in relative:
        subject, *middle, _ = relative.split("/")
        labels = {"subject": subject, "instance": "/".join(middle) or None}
    elif labelled:
        problem = "it is in no subject's folder; use --pattern to read labels from file names"
    code: Code = "unreadable" if problem == DANGLING_LINK else "bad_label"
    return Capture(f"{url}/{relative}", name=f"{shown.rstrip('/')}/{relative}", problem=problem, code=code, **labels)


def _compile(pattern: str, labelled: bool) -> re.Pattern[str]:
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise UsageError(f"the pattern is not a regular expression: {error}") from error
    if unknown := set(expression.groupindex) - set(_GROUPS):
        raise UsageError(f"the pattern has a group '{min(unknown)}'; the known ones are {', '.join(_GROUPS)}")
    if labelled and "subject" not in expression.groupindex:
        raise UsageError("the pattern needs a group (?P<subject>...)")
    return expression
