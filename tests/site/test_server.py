import gzip
from http.client import HTTPConnection

import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.site import serve_site
from dspark_calc.site.server import SiteServer, open_server


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site/assets").mkdir(parents=True)
    (tmp_path / "private.txt").write_text("beside the site")
    for name in "index.html", "assets/a.wasm", "assets/a.mjs", "assets/a.bin":
        (tmp_path / "site" / name).write_text(name)
    with SiteServer(tmp_path / "site", prefix="/app/").in_background() as running:
        yield running


def get(server, target, headers=None):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", target, headers=headers or {})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def test_listens_on_loopback_only(server):
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("target", "kind"),
    [("?x=1", "text/html"), ("assets/a.wasm", "application/wasm"), ("assets/a.mjs", "text/javascript")],
)
def test_files_have_their_type_and_are_gzipped_on_request(server, target, kind):
    plain, zipped = get(server, f"/app/{target}"), get(server, f"/app/{target}", {"Accept-Encoding": "gzip, br"})
    assert plain.headers.get_content_type() == kind
    assert zipped.headers["Content-Encoding"] == "gzip"
    assert gzip.decompress(zipped.body) == plain.body != b""


def test_an_archive_is_not_compressed_twice(server):
    assert get(server, "/app/assets/a.bin", {"Accept-Encoding": "gzip"}).body == b"assets/a.bin"


def test_the_page_is_sent_again_only_when_it_has_changed(server):
    first = get(server, "/app/")
    seen = {"If-None-Match": first.headers["ETag"]}
    assert first.headers["Cache-Control"] == "no-cache"
    assert get(server, "/app/", seen).status == 304
    (server.folder / "index.html").write_text("a new build")
    assert get(server, "/app/", seen).body == b"a new build"


@pytest.mark.parametrize("target", ["../private.txt", "%2e%2e/private.txt", "assets/", "missing", "%00", "x" * 5000])
def test_nothing_else_is_served(server, target):
    assert get(server, f"/app/{target}").status == 404


def test_a_busy_port_gives_way_to_the_next(server):
    with open_server(server.folder, server.server_port) as second:
        assert second.server_port > server.server_port


def test_refuses_a_folder_without_a_site_and_a_port_that_is_none(server, tmp_path):
    with pytest.raises(InputError, match="no built site"):
        serve_site(tmp_path)
    with pytest.raises(InputError, match="70000 is not a port"):
        serve_site(server.folder, 70000)
