"""Checks on an output file, made before any work is done."""

from pathlib import Path

from tqc_jax.errors import InputError


def check_output(path: str | Path, *inputs: str | Path, replace: bool = True) -> Path:
    """Refuse a file without a folder, one of the inputs, or, unless `replace`, any existing one."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists():
        if any(Path(source).exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input; choose another name for the output")
        if not replace:
            raise InputError(f"{path} exists already; choose another name, or use --force")
    return path


def check_plot(path: str | Path, *inputs: str | Path) -> Path:
    """As `check_output`, for a picture."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise InputError(f"cannot write {path}: a plot is a .png, .svg, .pdf or .jpg file")
    return check_output(path, *inputs)
