import json

from turncoat.util.files import Document


class Second(Document):
    FORMAT_VERSION = 2

    added: int = 5


def test_a_document_is_labelled_with_its_own_format(tmp_path):
    Second().write(file := tmp_path / "new.json")
    assert json.loads(file.read_text()) == {"format_version": 2, "added": 5}
    assert Second.read(file) == Second()


def test_an_older_document_is_written_again_in_the_present_format(tmp_path):
    (file := tmp_path / "old.json").write_text('{"format_version": 1}')
    old = Second.read(file)
    old.write(file)
    assert old.format_version == 1
    assert json.loads(file.read_text()) == {"format_version": 2, "added": 5}
