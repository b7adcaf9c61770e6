"""What datasets, feature sources, noise models, methods and models share: typed options, a name and an identity."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from lnray import usercode
from lnray.errors import InputError, unknown, within
from lnray.identity import file_digest


def locate(path: Path, info: ValidationInfo) -> Path:
    """Make a path absolute, starting from the sweep file's folder."""
    found = Path((info.context or {}).get("base", "."), path.expanduser()).absolute()
    if not found.exists():
        raise ValueError(f"{found} does not exist")
    return found


def _plain_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is a folder, not a file")
    return path


File = Annotated[Path, AfterValidator(locate), AfterValidator(_plain_file), PlainSerializer(file_digest)]
"""An option that names a file. Its content, not its path, goes into a trial's id."""

OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Options(BaseModel):
    """Typed, documented settings that refuse unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        declared = str(cls.model_fields[info.field_name or ""].annotation)
        if isinstance(value, bool) and "bool" not in declared and ("int" in declared or "float" in declared):
            raise ValueError(f"expected a number, not {str(value).lower()}")
        return value

    @classmethod
    def parse(cls, values: Mapping[str, Any], base: Path = Path()) -> Self:
        try:
            return cls.model_validate(values, context={"base": base})
        except ValidationError as errors:
            # A misspelt key also shows up as a missing one; the misspelling is the better message.
            error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
        if error["type"] == "extra_forbidden":
            raise InputError(unknown(error["loc"][-1], cls.model_fields))
        if error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        else:
            problem = "is required" if error["type"] == "missing" else f"{error['msg']}, not {error['input']!r:.80}"
        raise InputError(f"{error['loc'][0]}: {problem}" if error["loc"] else problem)


class Component(Options):
    """Subclasses declare their options as annotated fields."""

    revision: int = 1
    """Raise it when the numbers change for a reason that the options do not show."""

    _name: str = PrivateAttr("")
    _code: str | None = PrivateAttr(None)

    @property
    def name(self) -> str:
        """As written in the sweep file."""
        return self._name or type(self).__name__

    def spec(self) -> dict[str, Any]:
        """Everything about this component that can change a result."""
        options = self.model_dump(mode="json")
        if self._code is None:
            return {"name": self.name, **options}
        return {"name": ":" + self.name.rpartition(":")[2], **options, "_source": self._code}

    def changes(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {key: (getattr(self, key), field) for key, field in type(self).model_fields.items()}
        return {
            key: value
            for key, (value, field) in values.items()
            if _plain(value) != _plain(field.get_default(call_default_factory=True))
        }


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return [value.name, value.changes()] if value.changes() else value.name
    return list(value) if isinstance(value, tuple) else value


C = TypeVar("C", bound=Component)


@dataclass(frozen=True)
class Registry(Generic[C]):
    """The built-in components of one kind. `entries` maps a name to "module:Class", imported when it is asked for."""

    base: type[C]
    entries: Mapping[str, str]
    adapt: Callable[[Callable[..., Any], dict[str, Any]], C] | None = None
    """Makes a component from a user's plain function and its options, for kinds that allow one."""

    def builtin(self, name: str) -> type[C]:
        if name not in self.entries:
            raise InputError(unknown(name, self.entries))
        module, attribute = self.entries[name].split(":")
        return getattr(importlib.import_module(module), attribute)

    def resolve(self, entry: str | Mapping[str, Any], base: Path = Path()) -> C:
        """Build a component from a name, or from a mapping of `name` and options."""
        options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        name = options.pop("name", None)
        if not isinstance(name, str):
            raise InputError(f"expected a name, or a mapping with a name and options, not {entry!r:.80}")
        target, code = usercode.load(name, base) if ":" in name else (self.builtin(name), None)
        with within(name):
            if isinstance(target, type) and issubclass(target, self.base):
                if missing := sorted(target.__abstractmethods__):
                    raise InputError(f"does not define {', '.join(missing)}")
                component = target.parse(options, base)
            elif self.adapt and callable(target) and not isinstance(target, type):
                component = self.adapt(target, options)
            else:
                raise InputError(f"is not a subclass of lnray.{self.base.__name__}")
        component._name, component._code = name, code
        return component
