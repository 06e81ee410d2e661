"""Files in the devices' formats that we made up, for the Model page to open on."""

from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from npu_ops.models.reports import ModelReport


class ExampleFile(NamedTuple):
    file: str
    about: str


EXAMPLES = {
    "profile": ExampleFile("example_profile.csv", "A made-up video encoder, with invented times."),
    "crash": ExampleFile("example_crash.txt", "A made-up log, with an invented fault."),
}


@cache
def example(name: str) -> ModelReport:
    from npu_ops.models.reading import report

    file, about = EXAMPLES[name]
    found = report((file, files(__name__).joinpath(file).read_bytes()))
    return replace(found, notes=(f"This is an example. {about}", *found.notes))
