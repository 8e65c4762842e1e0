import pytest

from headrace.editing.spec_file import SpecFile
from headrace.errors import Conflict, UsageError


@pytest.fixture
def file(tmp_path):
    (tmp_path / "pipeline.yaml").write_text("one\n")
    return SpecFile(tmp_path / "pipeline.yaml")


def test_saving_keeps_line_endings_the_mark_permissions_and_a_link(tmp_path):
    real, link = tmp_path / "real.yaml", tmp_path / "pipeline.yaml"
    real.write_bytes(b"\xef\xbb\xbfa: 1\r\n")
    real.chmod(0o600)
    link.symlink_to(real)
    file = SpecFile(link)
    file.edit(file.text + "b: é\n")
    file.save()
    assert real.read_bytes() == "\ufeffa: 1\r\nb: é\r\n".encode()
    assert (link.is_symlink(), real.stat().st_mode & 0o777, file.unsaved, file.look()) == (True, 0o600, False, False)


def test_keystrokes_are_undone_together_and_clicks_one_by_one(file, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 100)
    for text, typed in ("a", True), ("ab", True), ("click", False), ("click!", True):
        file.edit(text, typed)
    assert [file.undo() or file.text for _ in range(4)] == ["click", "ab", "one\n", "one\n"]
    assert [file.redo() or file.text for _ in range(2)] == ["ab", "click"]


def test_a_change_on_disk_is_picked_up(file):
    file.path.write_text("two\n")
    assert (file.look(), file.text, file.unsaved) == (True, "two\n", False)


def test_a_change_on_disk_is_not_overwritten_even_if_no_one_has_looked(file):
    file.edit("mine\n")
    file.path.write_text("theirs\n")
    with pytest.raises(Conflict):
        file.save()
    assert (file.path.read_text(), file.text) == ("theirs\n", "mine\n")
    assert [file.save_copy().name for _ in range(2)] == ["pipeline.unsaved-1.yaml", "pipeline.unsaved-2.yaml"]
    file.reload()
    assert (file.text, file.conflict, file.undo(), file.text) == ("theirs\n", False, None, "mine\n")


def test_a_file_that_goes_or_turns_unreadable_costs_no_edit(file):
    file.edit("mine\n")
    file.path.write_bytes(b"\xff")
    with pytest.raises(UsageError, match="UTF-8"):
        file.save()
    file.path.unlink()
    file.save()
    assert file.path.read_text() == "mine\n"
