from concurrent.futures import ThreadPoolExecutor

import pytest

from dspark_calc.core.errors import InputError
from dspark_calc.site import cache, components


@pytest.fixture
def pin(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr(cache, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    (tmp_path / "pin").write_text("1")
    return tmp_path / "pin"


def test_concurrent_builds_do_a_step_once_for_each_input(pin):
    made = []
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: cache.cached("step", [pin], made.append), range(8)))
    assert len(folders) == len(made) == 1
    pin.write_text("2")
    assert cache.cached("step", [pin], made.append) not in folders


def test_a_failed_step_leaves_nothing_to_reuse(pin):
    def fail(folder):
        (folder / "half").touch()
        raise InputError("No network.")

    with pytest.raises(InputError):
        cache.cached("step", [pin], fail)
    folder = cache.cached("step", [pin], lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_a_wheel_that_differs_from_its_pin_is_refused(pin, monkeypatch):
    (pin.parent / "jinja2-3.1.6-py3-none-any.whl").write_text("not the wheel")
    jinja = next(line for line in components.WHEEL_PINS.read_text().splitlines() if line.startswith("jinja2"))
    pin.write_text(f"./jinja2-3.1.6-py3-none-any.whl {jinja.split()[1]}".replace("./", f"{pin.parent}/"))
    monkeypatch.setattr(components, "WHEEL_PINS", pin)
    with pytest.raises(InputError, match="DO NOT MATCH THE HASHES"):
        components.wheels()
