"""One name for a Python file, whether it is run as a script or imported by a worker."""

from pathlib import Path


def import_path(file: Path) -> tuple[Path, str]:
    """The folder to import `file` from, and its dotted name there."""
    file = file.resolve()
    parts, folder = [file.stem], file.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        parts.insert(0, folder.name)
        folder = folder.parent
    return folder, ".".join(parts)
