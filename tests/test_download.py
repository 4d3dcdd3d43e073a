import hashlib
import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import gtbench
from gtbench_zoo.datasets.sources import remote_files
from victims import FORK, Victim, disk_full_at, needs_linux, unprivileged

CONTENT = b"1 2\n" * 1000


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder on loopback, and lists the requests it gets."""
    served = tmp_path / "served"
    served.mkdir()
    (served / "good.txt").write_bytes(CONTENT)
    (served / "bad.txt").write_bytes(CONTENT + b"!")

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

        def copyfile(self, source, outputfile):
            outputfile.write(source.read(server.cut_at))

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))
    server.requests, server.cut_at = [], None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GTBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GTBENCH_DATA", str(tmp_path / "mirror"))
    yield server
    server.shutdown()
    server.server_close()


def remote(server, name):
    url = f"http://127.0.0.1:{server.server_port}/{name}"
    return gtbench.RemoteFile("toy/edges.txt", url, hashlib.sha256(CONTENT).hexdigest())


def test_a_file_is_downloaded_once_and_again_if_damaged(server):
    file = remote(server, "good.txt")
    assert file.fetch().read_bytes() == CONTENT
    file.fetch().write_bytes(b"damaged")
    assert len(server.requests) == 1
    assert file.fetch().read_bytes() == CONTENT


@pytest.mark.parametrize(("name", "cause"), [("bad.txt", "wrong hash"), ("absent.txt", "HTTP 404")])
def test_a_failed_download_says_where_to_put_the_file(server, tmp_path, name, cause):
    target = tmp_path / "cache" / "downloads" / "toy" / "edges.txt"
    with pytest.raises(gtbench.RequestError, match=f"{cause}.*save it as {target}"):
        remote(server, name).fetch()
    assert list(target.parent.iterdir()) == []
    target.write_bytes(CONTENT)
    assert remote(server, name).fetch() == target


def test_a_download_that_is_cut_midway_leaves_nothing_and_can_be_repeated(server, tmp_path):
    server.cut_at = len(CONTENT) // 2
    with pytest.raises(gtbench.RequestError, match=r"broke midway\)\. Try again"):
        remote(server, "good.txt").fetch()
    assert not list(tmp_path.glob("cache/downloads/toy/*"))
    server.cut_at = None
    assert remote(server, "good.txt").fetch().read_bytes() == CONTENT


@needs_linux
def test_a_cache_that_cannot_take_a_file_is_named_and_still_serves_its_own(server, tmp_path):
    file = remote(server, "good.txt")

    def refused(cause):
        with pytest.raises(gtbench.RequestError, match=f"Cannot write.*{cause}.*GTBENCH_CACHE"):
            file.fetch()

    assert Victim(partial(refused, "File too large"), disk_full_at(1000)).ended().status == 0
    (folder := tmp_path / "cache" / "downloads" / "toy").chmod(0o555)
    assert not list(folder.iterdir())
    assert Victim(partial(refused, "Permission denied"), unprivileged).ended().status == 0
    folder.chmod(0o755)
    file.fetch()
    folder.chmod(0o555)
    assert Victim(file.fetch, unprivileged).ended().status == 0


@needs_linux
def test_two_commands_may_download_one_file_and_other_users_may_read_it(server, tmp_path):
    file, together = remote(server, "good.txt"), FORK.Barrier(2)
    conditions = partial(os.umask, 0o022), partial(together.wait, 120)
    victims = [Victim(file.fetch, *conditions) for _ in range(2)]
    assert [victim.ended().status for victim in victims] == [0, 0]
    (path,) = tmp_path.glob("cache/downloads/toy/*")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (CONTENT, 0o644)


def test_a_url_that_cannot_be_fetched_is_not_blamed_on_its_hash(server, tmp_path):
    file = replace(remote(server, "good.txt"), url=(tmp_path / "served" / "good.txt").as_uri())
    with pytest.raises(gtbench.RequestError, match="Unrecognized URL protocol 'file'"):
        file.fetch()


def test_a_tilde_and_a_hash_in_capitals_hold_for_both_folders(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "served")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GTBENCH_CACHE", "~/first")
    file = remote(server, "good.txt")
    file = replace(file, sha256=file.sha256.upper())
    assert file.fetch() == tmp_path / "first" / "downloads" / "toy" / "edges.txt"
    monkeypatch.setenv("GTBENCH_CACHE", "~/second")
    monkeypatch.setenv("GTBENCH_DATA", "~/first/downloads")
    assert file.fetch().is_relative_to(tmp_path / "first")


def test_the_data_folder_comes_first_and_is_checked_too(server, tmp_path):
    local = tmp_path / "mirror" / "toy" / "edges.txt"
    local.parent.mkdir(parents=True)
    local.write_bytes(CONTENT)
    assert remote(server, "good.txt").fetch() == local
    local.write_bytes(b"other")
    with pytest.raises(gtbench.RequestError, match=f"{local} has the wrong hash"):
        remote(server, "good.txt").fetch()
    assert server.requests == []


def test_every_source_is_pinned_to_a_commit():
    for file in remote_files().values():
        assert len(file.url.split("/")[5]) == 40
        assert len(bytes.fromhex(file.sha256)) == 32
