import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.site import build, build_site
from dspark_calc.site.build import write_release
from dspark_calc.site.head import head_markup


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {build.MARKER}


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "index.html").write_text("my home page")
    with pytest.raises(InputError, match="not an earlier build"):
        build_site(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my home page"]


def test_a_file_is_no_place_for_a_site(tmp_path):
    (tmp_path / "notes").write_text("")
    with pytest.raises(InputError, match="notes"):
        build_site(tmp_path / "notes")


def test_a_rebuild_replaces_the_release_and_keeps_what_the_owner_added(tmp_path):
    write_release(tmp_path, {"index.html": b"old", "assets/old/app.js": b""})
    (tmp_path / "CNAME").write_text("calc.example.org")
    (tmp_path / "assets/photos").mkdir()
    (tmp_path / "assets/photos/me.png").write_text("")
    write_release(tmp_path, {"index.html": b"new", "assets/new/app.js": b""})
    assert names_in(tmp_path) == {"index.html", "assets/new/app.js", "CNAME", "assets/photos/me.png"}
    assert (tmp_path / "index.html").read_text() == "new"


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "find_spec", lambda name: name != "deno")
    with pytest.raises(InputError, match=r"\[site\]"):
        build_site(tmp_path)


def test_a_mirror_joins_the_policy_by_its_origin():
    head = head_markup("", [], {"Hugging Face": " https://mirror.example.org:8443/hf/ "})
    assert " https://mirror.example.org:8443;" in head
    assert "{&quot;huggingface&quot;: &quot;https://mirror.example.org:8443/hf&quot;}" in head


@pytest.mark.parametrize(
    "address", ["", "mirror.example.org", "https://a.example; script-src *", 'https://a.example/">']
)
def test_a_mirror_must_be_a_plain_address(address):
    with pytest.raises(InputError, match="not a hub's address"):
        head_markup("", [], {"huggingface": address})


def test_a_mirror_must_be_of_a_known_hub():
    with pytest.raises(InputError, match="not a known hub"):
        head_markup("", [], {"github": "https://mirror.example.org"})
