"""Echo, as a Python component for ACT."""

from act_sdk import component, tool
from act_sdk.bridge import ToolProvider

__all__ = ["ToolProvider"]


@component
class Echo:
    @tool(description="Returns its argument.", read_only=True)
    async def echo(self, text: str) -> str:
        return text
