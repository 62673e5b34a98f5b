"""One image to enrol or search with, and its labels."""

import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, Union

from numpy.typing import NDArray

from veinray.errors import Code, InputError, UsageError
from veinray.limits import MAX_LABEL_LENGTH

if TYPE_CHECKING:
    import PIL.Image

Image = Union[str, os.PathLike[str], bytes, NDArray[Any], IO[bytes], "PIL.Image.Image"]

DANGLING_LINK = "it is a link to something that does not exist"

# Unicode's space separators (category Zs), other than U+0020.
OTHER_SPACES = "\u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_TO_PLAIN_SPACES = str.maketrans(dict.fromkeys(OTHER_SPACES, " "))


def plain_spaces(text: str) -> str:
    return text if text.isascii() else text.translate(_TO_PLAIN_SPACES)


@dataclass(frozen=True)
class Capture:
    """`image` is a path, an s3:// URL, a file's bytes, an open file, a Pillow image or an array of pixels."""

    image: Image
    subject: str | None = None
    instance: str | None = None
    session: str | None = None
    search: str | None = None  # probes that share this are searched as one
    name: str = ""  # what results call it; by default its path
    problem: str | None = None  # why its source already knows that it cannot be used
    code: Code = "bad_label"  # of that problem
    likely_subject: str | None = None  # of a row whose labels cannot be trusted; it only holds back other images

    @property
    def path(self) -> str | None:
        return self.image if isinstance(self.image, str) else None

    def labelled(self, spell: Callable[[str], str] = plain_spaces) -> "Capture":
        """With its labels in standard form, or with the problem that they have. `spell` finishes the subject's."""
        if self.problem:
            return self
        try:
            instance, session = clean_label(self.instance, "instance"), clean_label(self.session, "session")
            subject = spell(subject_id(self.subject))
        except (InputError, UsageError) as error:
            return replace(self, problem=str(error))
        instance, session = instance and plain_spaces(instance), session and plain_spaces(session)
        same = (subject, instance, session) == (self.subject, self.instance, self.session)
        return self if same else replace(self, subject=subject, instance=instance, session=session)


# A capture, or a function and the arguments from which it makes one. Making it is most of the cost of reading a
# manifest or a folder, so an enrolment leaves that to its workers.
Listed = Capture | tuple[Any, ...]


def capture_of(listed: Listed) -> Capture:
    return listed if isinstance(listed, Capture) else listed[0](*listed[1:])


def subject_id(text: str | None) -> str:
    if (subject := clean_label(text, "subject")) is None:
        raise InputError("no subject is given")
    return subject


def clean_label(text: str | None, kind: str) -> str | None:
    """Without spaces at its ends, and with accents composed."""
    if text is None:
        return None
    if not isinstance(text, str):
        raise InputError(f"the {kind} must be text, not {type(text).__name__}: 007 and 7 are different")
    text = unicodedata.normalize("NFC", text).strip().strip("\u200b\ufeff")
    if len(text) > MAX_LABEL_LENGTH:
        raise InputError(f"the {kind} is longer than {MAX_LABEL_LENGTH} characters")
    if not text.isprintable() and any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InputError(f"the {kind} holds a control character or a line break")
    return text or None
