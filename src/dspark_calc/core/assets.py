"""The package's version, and where its other files are."""

from pathlib import Path
from typing import Literal

VERSION = "0.2.0"
WHEEL_NAME = f"dspark_calc-{VERSION}-py3-none-any.whl"
"""The built site carries this beside its index.html."""


def asset_folder(name: Literal["templates", "web"]) -> Path:
    """Package data in an installed copy; the repository's top-level folder in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
