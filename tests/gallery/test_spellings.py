import pytest

from tests.support import image
from veinray import Capture
from veinray.errors import UsageError
from veinray.gallery.spellings import Spellings
from veinray.store.folder import Folder

PLAIN, NO_BREAK, THIN = "Jo Doe", "Jo\u00a0Doe", "Jo\u2009Doe"


@pytest.fixture
def store_as_typed(gallery, monkeypatch):
    """Enrol hands 20, 21 and so on under these IDs, as the first release did."""

    def store(*subjects):
        with monkeypatch.context() as patch:
            patch.setattr(Spellings, "speller", lambda _: str)
            gallery.enroll([Capture(image(20 + number), subject) for number, subject in enumerate(subjects)])

    return store


def spelt(gallery):
    return [sample.subject for sample in gallery.list() if sample.subject.startswith("Jo")]


def test_new_spellings_are_one_subject(gallery):
    gallery.enroll([Capture(image(20), NO_BREAK), Capture(image(20, 1), PLAIN)])
    assert spelt(gallery) == [PLAIN, PLAIN] and gallery.verify(THIN, image(20, 2)).decision == "match"
    receipt = gallery.erase(NO_BREAK)
    assert (receipt.subjects, receipt.templates, receipt.look_alikes) == ([PLAIN], 2, [])


@pytest.mark.parametrize(("erased", "kept"), [(PLAIN, NO_BREAK), (NO_BREAK, PLAIN)])
def test_two_stored_spellings_stay_two_subjects_and_erasing_one_names_the_other(gallery, store_as_typed, erased, kept):
    store_as_typed(PLAIN, NO_BREAK)
    assert [gallery.verify(subject, image(21, 1)).decision for subject in (PLAIN, NO_BREAK)] == ["no_match", "match"]
    again = gallery.enroll([Capture(image(20), PLAIN), Capture(image(21), NO_BREAK)])
    assert again.already_there == 2
    receipt = gallery.erase(erased)
    assert (receipt.subjects, receipt.look_alikes, spelt(gallery)) == ([erased], [kept], [kept])


def test_a_lone_stored_spelling_is_reached_by_any_and_can_be_made_plain(gallery, store_as_typed):
    store_as_typed(NO_BREAK)
    gallery.enroll(image(20, 1), subject=PLAIN)
    assert spelt(gallery) == [NO_BREAK] * 2 and gallery.verify(THIN, image(20, 2)).subject == NO_BREAK
    assert gallery.rename(NO_BREAK, PLAIN) == 2 and spelt(gallery) == [PLAIN] * 2


def test_two_stored_spellings_are_joined_only_by_a_merge(gallery, store_as_typed):
    store_as_typed(PLAIN, NO_BREAK)
    with pytest.raises(UsageError, match="merge"):
        gallery.rename(NO_BREAK, PLAIN)
    assert gallery.rename(NO_BREAK, PLAIN, merge=True) == 1 and spelt(gallery) == [PLAIN] * 2


def test_an_id_that_could_be_either_of_two_reaches_neither(gallery, store_as_typed):
    store_as_typed(NO_BREAK, THIN)
    with pytest.raises(UsageError, match="could be any"):
        gallery.erase(PLAIN)
    assert "could be any" in gallery.enroll(image(22), subject=PLAIN).rejections[0].cause


def test_repeating_an_interrupted_erasure_spares_the_other_spelling(gallery, store_as_typed, monkeypatch):
    store_as_typed(PLAIN, NO_BREAK)
    delete = Folder.delete

    def interrupted(folder, name):
        if "leases" not in name:
            raise KeyboardInterrupt
        delete(folder, name)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "delete", interrupted)
        gallery.erase(PLAIN)
    assert gallery.erase(PLAIN).look_alikes == spelt(gallery) == [NO_BREAK]
