import errno
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from npu_ops import CaseError
from npu_ops import notebook as notebooks
from npu_ops.notebook import edits, tensors
from npu_ops.notebook.store import Conflict, Store, default_folder
from tests.notebook.notebook_samples import of, pad, tensor

NOTEBOOK = of(pad("a"), title="My pad: 第1个")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "not yet" / "there")


def test_a_new_notebook_never_takes_anothers_name(store):
    names = [store.create(NOTEBOOK).name for _ in range(2)]
    assert names == ["my-pad-第1个", "my-pad-第1个-2"]
    assert sorted(store.names()) == names
    assert store.open(names[0])[0] == NOTEBOOK
    assert store.create(of(title="../..")).name == "notebook"
    with pytest.raises(CaseError, match="not a notebook's name"):
        store.open("../outside")


def test_of_several_writers_with_one_revision_only_one_saves(store):
    saved = store.create(NOTEBOOK)

    def attempt(title):
        try:
            store.save(replace(NOTEBOOK, title=title), saved)
        except Conflict:
            return None
        return title

    with ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(attempt, "abcd"))
    assert store.open(saved.name)[0].title == winner


def test_a_damaged_file_is_reported_and_never_overwritten(store):
    saved = store.create(NOTEBOOK)
    store.path(saved.name).write_text('{"format": "np')
    with pytest.raises(CaseError, match="npunb: damaged"):
        store.open(saved.name)
    with pytest.raises(Conflict):
        store.save(NOTEBOOK, saved)
    assert store.path(saved.name).read_text() == '{"format": "np'


def test_a_full_disk_leaves_the_file_as_it_was(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    saved = store.create(NOTEBOOK)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CaseError, match="No space left"):
        store.save(of(), saved)
    assert store.open(saved.name) == (NOTEBOOK, saved)
    assert not (store.folder / ".saving").exists()


def test_a_deleted_notebook_can_be_moved_back(store):
    moved = [store.discard(store.create(NOTEBOOK).name) for _ in range(2)]
    assert store.names() == []
    assert [notebooks.load(path) for path in set(moved)] == [NOTEBOOK] * 2


def test_a_file_follows_the_title_that_it_was_named_after(store):
    store.create(of(title="Taken"))
    first, second = (store.create(of(title="Untitled")) for _ in range(2))
    moved = store.retitled(second, "Untitled", "Taken")
    assert set(store.names()) == {"taken", "taken-2", "untitled"}
    assert store.save(NOTEBOOK, moved).name == "taken-2"
    assert store.retitled(first, "Some other title", "New") == first


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_follows_a_link_and_respects_permissions(store, tmp_path):
    notebooks.save(of(), kept := tmp_path / "kept.npunb")
    kept.chmod(0o600)
    store.folder.mkdir(parents=True)
    store.path("link").symlink_to(kept)
    saved = store.save(NOTEBOOK, store.open("link")[1])
    assert notebooks.load(kept) == NOTEBOOK and kept.stat().st_mode & 0o777 == 0o600
    kept.chmod(0o400)
    with pytest.raises(CaseError, match="read-only"):
        store.save(of(), saved)
    assert notebooks.load(kept) == NOTEBOOK


def test_the_folder_is_the_users_unless_chosen(monkeypatch, tmp_path):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    assert default_folder() == tmp_path
    monkeypatch.delenv("NPU_OPS_NOTEBOOKS")
    assert default_folder().parts[-2:] == ("npu_ops", "notebooks")


def save_forever(store, name, started):
    notebook, saved = store.open(name)
    write = Store._write

    def announced(*arguments):
        os.write(started, b".")
        return write(*arguments)

    Store._write = announced
    for number in count(int(notebook.title) + 1):
        saved = store.save(replace(notebook, title=str(number)), saved)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_hundred_kills_during_saves_leave_a_notebook_that_opens(store):
    keys, upload = tensors.packed(np.arange(2**16, dtype="i4"), "int32")
    notebook = of(tensor("t"), title="0")
    name = store.create(edits.put(notebook, notebook["t"].replace(**keys), upload)).name
    rng, titles, caught_writing = random.Random(0), [], 0
    for _ in range(100):
        listening, started = os.pipe()
        if not (child := os.fork()):
            try:
                save_forever(store, name, started)
            finally:
                os._exit(1)
        os.close(started)
        for _ in range(rng.randint(1, 2)):
            assert os.read(listening, 1)
        time.sleep(rng.random() ** 3 * 0.002)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        os.close(listening)
        opened, _ = store.open(name)
        assert opened.uploads == upload
        titles.append(int(opened.title))
        caught_writing += (store.folder / ".saving").exists()
    assert titles == sorted(titles) and titles[-1] > 0
    assert caught_writing
    assert store.names() == [name]
