"""`linksim new`: copies a model's starter files."""

from pathlib import Path

from linksim.errors import InputError
from linksim.runtime import registry
from linksim.runtime.scenario_files import find_starter_directory


def copy_starter_files(directory: Path, model_name: str | None) -> list[Path]:
    """Copy the starter files of `model_name`, or of the default model, to `directory`.

    Return the new paths. If one of them exists already, no file is written.
    """
    model_name = model_name or registry.get_default_model_name()
    source_directory = find_starter_directory(model_name)
    if source_directory is None:
        raise InputError(f"the model {model_name} has no files to start from")
    sources = sorted(path for path in source_directory.glob("[!_]*") if path.is_file())
    targets = [directory / source.name for source in sources]
    for target in targets:
        if target.exists(follow_symlinks=False):
            raise InputError("exists already; choose another directory", file=str(target))
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot create the directory: {error.strerror}"
        raise InputError(message, file=str(directory)) from None
    for source, target in zip(sources, targets, strict=True):
        target.write_bytes(source.read_bytes())
    return targets
