"""The JSON Schemas that a model is given, for a tool's arguments and for its answer."""

from typing import Any

from nofluke.core.data import clip, digest, quoted, to_data
from nofluke.core.errors import NoflukeError, Ungraded
from nofluke.core.parts import Workspace
from nofluke.files.rows import read_document

_VALIDATION_SECONDS = 60


class Shape:
    """A schema as the model is given it, and its validator."""

    def __init__(self, schema: dict[str, Any], setting: str) -> None:
        from nofluke.files.json_schema import Validator

        self.schema, self._setting, self._validator = schema, setting, Validator(schema, setting)

    def misfit(self, value: Any) -> str | None:
        """Say what is wrong with `value`, or return None if it fits."""
        try:
            error = self._validator.worst_error(value, _VALIDATION_SECONDS)
        except TimeoutError:
            problem = f"validating against {self._setting} took too long; simplify its patterns"
            raise Ungraded(problem) from None
        if error is None:
            return None
        where = ".".join(map(str, error.absolute_path))
        return clip(f"{where}: {error.message}" if where else error.message, 300)


def shape_of(written: Any, setting: str, workspace: Workspace) -> Shape:
    """Return the Shape of an inline schema, or of the file that `written` names."""
    if isinstance(written, str):
        path = workspace.note_file(workspace.folder / written)
        written = workspace.once(("document", path), lambda: read_document(path))
    schema = to_data(written, lenient=True)
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise NoflukeError(
            f"{setting} should be the JSON Schema of an object, but is {quoted(schema, 60)}",
            "write it like {type: object, properties: {id: {type: string}}, required: [id]}",
        )
    return workspace.once(("shape", setting, digest(schema)), lambda: Shape(schema, setting))
