"""Reads what a project's npm, Cargo and Go manifests say about the programs and packages that it builds."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_GO_MODULE = re.compile(r'^module\s+"?(?:\S*?/)??([^/\s"]+)(?:/v\d+)?"?\s*$', re.M)
_DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies")


def programs_built_from(file: Path) -> Iterator[str]:
    """Yield the names under which a manifest, or a program's main file, is installed."""
    if file.name == "package.json":
        package = _read(file)
        if isinstance(package.get("bin"), str):
            yield str(package.get("name")).rpartition("/")[2]
        yield from _table(package, "bin")
    elif file.name == "Cargo.toml":
        crate = _read(file)
        targets = list(crate["bin"]) if isinstance(crate.get("bin"), list) else []
        if (file.parent / "src/main.rs").exists():
            targets.append(crate.get("package"))
        yield from (str(one["name"]) for one in targets if isinstance(one, dict) and "name" in one)
        yield from (path.stem for path in file.parent.glob("src/bin/*"))
    elif file.name == "main.go":
        module = file.with_name("go.mod")
        named = _GO_MODULE.search(module.read_text(errors="replace")) if module.is_file() else None
        yield named[1] if named else file.parent.name


def local_packages(folder: Path) -> dict[str, Path]:
    """Return the folder of each `file:` dependency of the package in `folder`, by its name."""
    package = _read(folder / "package.json")
    sources = {name: str(source) for key in _DEPENDENCIES for name, source in _table(package, key).items()}
    paths = {name: folder / source[5:] for name, source in sources.items() if source.startswith("file:")}
    return {name: path.resolve() for name, path in paths.items() if path.is_dir()}


def _read(manifest: Path) -> dict[str, Any]:
    """Return a manifest's data, or none if it is absent or malformed, as a template or a test's may be."""
    try:
        data = (json.loads if manifest.suffix == ".json" else tomllib.loads)(manifest.read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def _table(data: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := data.get(key), dict) else {}
