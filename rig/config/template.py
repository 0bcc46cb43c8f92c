"""The commented config that a new test cell starts from."""

from pathlib import Path

from hcci.base.output import check_output_file, write_text
from hcci.configs import bundled
from hcci.data.run_files import refuse_run_log

TEMPLATE = "cell.yaml"


def write_config_template(path: str | Path = TEMPLATE, *, overwrite: bool = False) -> Path:
    """Write a commented config to edit, as `hcci init` does.

    Args:
        path: The YAML file to write, or a folder to put cell.yaml in.
        overwrite: Replace the file if it exists.

    Returns:
        The file that was written.
    """
    path = Path(path)
    if path.is_dir():
        path /= TEMPLATE
    refuse_run_log(path)
    check_output_file(path, (".yaml", ".yml"), overwrite=overwrite)
    write_text(path, bundled(TEMPLATE).read_text("utf-8"))
    return path
