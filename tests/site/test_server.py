from http.client import HTTPConnection

import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.site import serve_site
from dspark_calc.site.server import SiteServer, open_server


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site/assets").mkdir(parents=True)
    (tmp_path / "private.txt").write_text("beside the site")
    for name in "index.html", "assets/a.wasm", "assets/a.mjs":
        (tmp_path / "site" / name).write_text(name)
    with SiteServer(tmp_path / "site", prefix="/app/").in_background() as running:
        yield running


def get(server, target):
    connection = HTTPConnection(*server.server_address)
    connection.request("GET", target)
    response = connection.getresponse()
    connection.close()
    return response


def test_listens_on_loopback_only(server):
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    ("target", "kind"),
    [("?x=1", "text/html"), ("assets/a.wasm", "application/wasm"), ("assets/a.mjs", "text/javascript")],
)
def test_files_have_their_type_and_are_asked_for_again(server, target, kind):
    response = get(server, f"/app/{target}")
    assert (response.status, response.headers.get_content_type()) == (200, kind)
    assert response.headers["Cache-Control"] == "no-cache"


@pytest.mark.parametrize("target", ["/app/../private.txt", "/app/%2e%2e/private.txt", "/index.html", "/app/missing"])
def test_nothing_else_is_served(server, target):
    assert get(server, target).status == 404


def test_a_busy_port_gives_way_to_the_next(server):
    with open_server(server.folder, server.server_port) as second:
        assert second.server_port > server.server_port


def test_refuses_a_folder_without_a_site_and_a_port_that_is_none(server, tmp_path):
    with pytest.raises(InputError, match="no built site"):
        serve_site(tmp_path)
    with pytest.raises(InputError, match="70000 is not a port"):
        serve_site(server.folder, 70000)
