import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import gtbench
from gtbench_zoo.datasets.sources import remote_files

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

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=served))
    server.requests = []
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
