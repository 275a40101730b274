"""The public surface is stated, and documented."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import torchevdown
from docs.make_api import PAGE, PUBLIC_MODULES, own_methods, page, public_names
from tests.synthetic import random_events

NAMED = {f"{module}.{n}": value for module in PUBLIC_MODULES for n, value in public_names(module)}
CALLABLES = {name: value for name, value in NAMED.items() if callable(value)}
CALLABLES |= {f"{name}.{n}": m for name, value in NAMED.items() for n, m in own_methods(value)}
DOWNSCALERS = [
    value
    for _, value in public_names("torchevdown")
    if inspect.isclass(value) and torchevdown.Downscaler in value.__mro__[1:]
]


def test_the_api_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run python docs/make_api.py"


def test_every_module_is_listed_or_marked_private():
    package = Path(torchevdown.__file__).parent
    paths = (path.relative_to(package.parent).with_suffix("") for path in package.rglob("*.py"))
    names = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    assert {name for name in names if "._" not in name} == set(PUBLIC_MODULES)


def what_is_undocumented(value):
    doc = inspect.getdoc(value) or ""
    if not doc:
        return ["a docstring"]
    # Users get these classes' instances from elsewhere, and do not build them.
    if inspect.isclass(value) and (issubclass(value, BaseException) or "Made by" in doc):
        return []
    signature = inspect.signature(value)
    missing = [
        name
        for name, parameter in signature.parameters.items()
        if name != "self" and not re.search(rf"^ +(\w+, )*\**{name}(, \w+)*:", doc, re.M)
    ]
    gives_result = inspect.isroutine(value) and signature.return_annotation not in (None, "None")
    return missing + ["Returns"] * (gives_result and not re.search("Returns:|Yields:", doc))


def test_every_public_callable_documents_its_arguments_and_result():
    missing = {name: what_is_undocumented(value) for name, value in CALLABLES.items()}
    assert not {name: parts for name, parts in missing.items() if parts}


@pytest.mark.parametrize("downscaler", DOWNSCALERS)
def test_each_downscalers_example_gives_events(downscaler):
    (example,) = doctest.DocTestParser().get_examples(downscaler.__doc__)
    names = dict(public_names("torchevdown"), events=random_events(50_000, (32, 32), 100_000))
    exec(example.source, names)
    assert downscaler.__name__ in example.source and len(names[example.source.split()[0]])
