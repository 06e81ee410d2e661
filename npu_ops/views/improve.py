"""Faster tilings for the case, each with its estimated gain and a button that takes it."""

from functools import partial
from typing import Any

from npu_ops.core.cache import Cache
from npu_ops.figures import sweeps
from npu_ops.improving import improve
from npu_ops.improving.offers import Advice, Offer
from npu_ops.views import charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button

_ADVICE = Cache(2**24)  # shared between sessions: the answer follows from the key alone


def _advice(scene: Scene[Any], allow_notes: bool) -> Advice:
    def search() -> Advice:
        with layout.busy("Trying other tilings"):
            return improve(scene.case, allow_notes=allow_notes)

    key = f"{allow_notes}{scene.case.to_json()}"
    return _ADVICE.fetch(key, search, lambda _: 8 * len(key))


def _improve(scene: Scene[Any]) -> None:
    allow_notes = scene.option("notes", False)
    advice = _advice(scene, allow_notes)
    with layout.row("center", wrap=False):
        text.callout("good" if advice.offers else "note", advice.summary)
        if advice.withheld or allow_notes:
            help = "A note, such as a few idle cores, is a finding but no fault."
            fields.switch(scene, "notes", "Allow notes", help=help)
    if advice.offers:
        charts.chart(scene, "gains", sweeps.gains_figure(advice))
        for number, offer in enumerate(advice.offers, 1):
            _offer(scene, number, offer)
    if advice.estimate_us:
        text.aside(
            "Times and gains are estimates from a cycle model, which has been compared with "
            "devices for vector operators only. Measure an offer before you rely on it."
        )


def _offer(scene: Scene[Any], number: int, offer: Offer) -> None:
    words, constants = layout.columns(2)
    with words:
        text.callout("answer" if number == 1 else "note", offer.headline, f"Offer {number}.")
        text.say(offer.reason)
        for note in offer.notes:
            text.finding(note)
        use = Button(f"Use offer {number}", primary=number == 1)
        fields.button(scene, f"use.{number}", use, partial(scene.change, offer.fix))
    with constants:
        text.code(offer.constants)


IMPROVE = View("improve", "Improve", _improve, "outputs")
