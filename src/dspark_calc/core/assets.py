"""Where the page's templates and web files are."""

from pathlib import Path
from typing import Literal


def asset_folder(name: Literal["templates", "web"]) -> Path:
    """Package data in an installed copy; the repository's top-level folder in a checkout."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name
