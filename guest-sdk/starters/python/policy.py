import re
from dataclasses import dataclass
from typing import Annotated

from varco_sdk import Event, Span, Verdict, policy


@dataclass
class Settings:
    rivals: Annotated[list[str], "The names that a reply must not have."]
    block: Annotated[bool, "Whether to block such a reply, and not edit it."] = False


@policy(layers=["output"])
def check(settings: Settings, event: Event) -> Verdict:
    verdict = Verdict.allow()
    for rival in filter(None, settings.rivals):
        for match in re.finditer(re.escape(rival), event.text):
            if settings.block:
                return Verdict.block("the reply names a rival")
            verdict.replace(Span(*match.span()), "another shop")
    return verdict
