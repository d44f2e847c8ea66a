"""Where the folders that the wheel carries are, installed or in a checkout."""

from pathlib import Path


def bundled(name: str) -> Path:
    package = Path(__file__).parent
    installed = package / "bundled" / name
    return installed if installed.is_dir() else package.parents[1] / name
