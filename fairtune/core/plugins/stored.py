"""What a sweep's results keep of a plug-in: where it lay, and the hash of its source."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from fairtune.core.errors import InputError
from fairtune.core.plugins.code import Code, read_code


class Plugin(BaseModel):
    """A reference to a user's code, such as `my_file.py:MyMethod`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    folder: str
    """The folder that `name` is relative to."""
    digest: str
    defines: str | None = Field(None, exclude_if=lambda name: name is None)
    """The name that the results know a metric by, which a later built-in one may take too."""
    held: InstanceOf[Code] | None = Field(None, exclude=True, repr=False)
    """The source, which a sweep in progress carries to its workers. It isn't stored."""

    @classmethod
    def of(cls, code: Code, defines: str | None = None) -> Self:
        """The reference to code that has just been read."""
        folder = str(code.root)
        return cls(name=code.name, folder=folder, digest=code.digest, defines=defines, held=code)

    def code(self) -> Code:
        """The source, read again if need be. Raises `InputError` if it is gone or has changed."""
        if self.held:
            return self.held
        try:
            code = read_code(self.name, Path(self.folder))
        except ValueError as error:
            raise InputError(
                f"{self.name} can't be read ({error}); if it has moved, run the sweep again from "
                "its new place"
            ) from None
        if code.digest != self.digest:
            raise InputError(
                f"{self.name} in {self.folder} has changed since the sweep ran; restore it"
            )
        return code
