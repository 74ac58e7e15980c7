"""The tools that wit/world.wit declares."""

from portcullis_sdk import tool
from wit_world import exports
from wit_world.imports import log


class Tools(exports.Tools):
    @tool
    def greet(self, name: str | None) -> str:
        name = name or "world"
        log.log(log.Level.INFO, f"greeting {name}")
        return f"Hello, {name}!"
