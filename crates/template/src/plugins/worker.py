"""Runs filter, test and lookup plugins for quorate. Each request and each reply is one line of JSON.

An installed Ansible loads them. Without one, the few parts of it that simple plugins import are stood in for.
"""

import functools
import importlib
import importlib.machinery
import importlib.util
import json
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Optional

Plugin = Optional[Callable[..., Any]]

# A plugin that prints or reads must not disturb the conversation.
REQUESTS, REPLIES = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
HAS_ANSIBLE = importlib.util.find_spec("ansible") is not None


def plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)


def reply(**message: Any) -> None:
    print(json.dumps(message, default=plain, allow_nan=False), file=REPLIES, flush=True)


class Variables(Mapping[str, Any]):
    """A lookup's variables. Each is fetched when it is read, since most are templates that nobody needs."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def __getitem__(self, name: str) -> Any:
        reply(variable=name)
        answer = json.loads(REQUESTS.readline())
        if "value" not in answer:
            raise KeyError(name)
        return answer["value"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


class LookupBase:
    def set_options(self, **sources: Any) -> None:
        self.options = sources.get("direct") or {}

    def get_option(self, name: str) -> Any:
        if name not in self.options:
            raise LookupError(f"the default of the option {name} can be read only if Ansible is installed")
        return self.options[name]


class Display:
    def __getattr__(self, _: str) -> Callable[..., None]:
        return lambda *_, **__: None


def stand_in_for_ansible() -> None:
    def to_text(value: Any, *_: Any, **__: Any) -> str:
        return value.decode() if isinstance(value, bytes) else str(value)

    def to_bytes(value: Any, *_: Any, **__: Any) -> bytes:
        return value if isinstance(value, bytes) else str(value).encode()

    converters = {"to_text": to_text, "to_native": to_text, "to_bytes": to_bytes}
    errors = ["Error", "FilterError", "FilterTypeError", "LookupError", "OptionsError", "ParserError", "TypeError"]
    modules: dict[str, Mapping[str, Any]] = {
        "errors": {f"Ansible{name}": Exception for name in errors},
        "module_utils._text": converters,
        "module_utils.common.text.converters": converters,
        "module_utils.six": {"string_types": (str,), "text_type": str, "integer_types": (int,)},
        "plugins.lookup": {"LookupBase": LookupBase},
        "utils.display": {"Display": Display},
    }
    for path, members in modules.items():
        module = sys.modules.setdefault("ansible", types.ModuleType("ansible"))
        for part in path.split("."):
            name = f"{module.__name__}.{part}"
            vars(module)[part] = sys.modules.setdefault(name, types.ModuleType(name))
            module = sys.modules[name]
        vars(module).update(members)


@functools.cache
def load(file: Path, package: str) -> types.ModuleType:
    if package:
        return importlib.import_module(f"{package}.{file.stem}")
    module = types.ModuleType(f"plugin {file}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    importlib.machinery.SourceFileLoader(module.__name__, str(file)).exec_module(module)
    return module


def find_without_ansible(kind: str, name: str, folders: list[str], collections: list[str]) -> Plugin:
    collection, _, name = name.removeprefix("ansible.legacy.").rpartition(".")
    package = collection and f"ansible_collections.{collection}.plugins.{kind}"
    if collection:
        sys.path.extend(root for root in collections if root not in sys.path)
        folders = [os.path.join(root, *package.split(".")) for root in collections]
    failure = None
    for file in (file for folder in folders for file in sorted(Path(folder).glob("*.py"))):
        if file.stem == "__init__" or (kind == "lookup" and file.stem != name):
            continue
        try:
            module = load(file, package)
        except Exception as cause:  # noqa: BLE001 (another file may have the plugin)
            failure = ImportError(f"{file}: {cause}")
            continue
        if kind == "lookup":
            return functools.partial(module.LookupModule().run)
        provider = getattr(module, f"{kind.title()}Module", None)
        if provider and (found := getattr(provider(), f"{kind}s")().get(name)):
            return with_environment(found)
    if failure:
        raise failure
    return None


def find_with_ansible(kind: str, name: str, folders: list[str], collections: list[str]) -> Plugin:
    loaders = importlib.import_module("ansible.plugins.loader")
    if "ansible_collections" not in sys.modules:
        loaders.init_plugin_loader(collections)
        importlib.import_module("ansible_collections")
    loader = getattr(loaders, f"{kind}_loader")
    for folder in folders:
        loader.add_directory(folder)
    try:
        if kind != "lookup":
            found = loader.get(name)
            return with_environment(found.j2_function) if found else None
        files = importlib.import_module("ansible.parsing.dataloader").DataLoader()
        found = loader.get(name, loader=files, templar=importlib.import_module("ansible.template").Templar(files))
        return functools.partial(found.run) if found else None
    except KeyError:  # There is no such collection.
        return None


def with_environment(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a filter the part of Jinja that it asks for with a decorator."""
    wanted = getattr(function, "jinja_pass_arg", None)
    if wanted is None:
        return function
    context = importlib.import_module("jinja2").Template("").new_context()
    parts = {"context": context, "eval_context": context.eval_ctx, "environment": context.environment}
    return functools.partial(function, parts[wanted.name])


def answer(request: dict[str, Any]) -> Any:
    find = find_with_ansible if HAS_ANSIBLE else find_without_ansible
    plugin, call = find(request["kind"], request["name"], request["folders"], request["collections"]), request["call"]
    if call is None or plugin is None:
        return plugin is not None
    variables = [Variables(call["variables"])] if request["kind"] == "lookup" else []
    return plugin(*call["arguments"], *variables, **call["keywords"])


if not HAS_ANSIBLE:
    stand_in_for_ansible()
while line := REQUESTS.readline():
    try:
        reply(value=answer(json.loads(line)))
    except Exception as error:  # noqa: BLE001 (a plugin may raise anything)
        reply(error=str(error) or type(error).__name__)
