"""The scenario, with the official Python SDK. `run` sets up its project, and says what the arguments are."""

import asyncio
import os
import sys
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

PROGRAM, REVISION, *URL = sys.argv[1:]
HAS_SESSIONS = REVISION == "2025-11-25"


async def answer(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    decision = "allow_once" if params.message.startswith("files wants to delete old.txt") else "deny"
    return types.ElicitResult(action="accept", content={"decision": decision})


async def add_rule(decision: str, rule: str) -> None:
    command = await asyncio.create_subprocess_exec(
        PROGRAM, "permissions", decision, rule, stdout=asyncio.subprocess.DEVNULL
    )
    assert await command.wait() == 0


async def tool_names(client: Client) -> list[str]:
    return [tool.name for tool in (await client.list_tools()).tools]


async def call(client: Client, name: str, **arguments: str) -> str:
    result = await client.call_tool(name, arguments)
    text = "".join(block.text for block in result.content if isinstance(block, types.TextContent))
    return f"{'error' if result.is_error else 'ok'}: {text}"


async def list_call_and_refusal(client: Client) -> None:
    assert "files_move" in await tool_names(client)
    read = await call(client, "files_read", path="hello.txt")
    assert read.startswith("ok") and "Hello" in read, read
    refusal = await call(client, "files_read", path="secrets/key")
    assert refusal.startswith("error: Blocked:") and "SECRET" not in refusal, refusal


async def question(client: Client) -> None:
    assert "declined" in await call(client, "files_delete", path="hello.txt")
    assert (await call(client, "files_delete", path="old.txt")).startswith("ok")
    assert Path("hello.txt").exists() and not Path("old.txt").exists()


async def cancel(client: Client) -> None:
    """Cancelling a request to a server that never replies makes the host hang up on it."""
    connections: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    async with await asyncio.start_server(lambda *ends: connections.put_nowait(ends), "127.0.0.1", 0) as silent:
        address = f"127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        await add_rule("allow", f"net({address})")
        fetching = asyncio.create_task(call(client, "fetch_get", url=f"http://{address}/"))
        reader, writer = await connections.get()
        await reader.readuntil(b"\r\n\r\n")
        assert fetching.cancel()
        await reader.read()
        writer.close()


async def list_change(client: Client, changed: asyncio.Event) -> None:
    if HAS_SESSIONS:
        await add_rule("deny", "files_move")
        await changed.wait()
    else:
        async with client.listen(tools_list_changed=True) as changes:
            await add_rule("deny", "files_move")
            await anext(aiter(changes))
    assert "files_move" not in await tool_names(client)


async def main() -> None:
    changed = asyncio.Event()

    async def hear(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    headers = {"Authorization": f"Bearer {os.environ['PORTCULLIS_TOKEN']}"}
    stdio = StdioServerParameters(command=PROGRAM, args=["serve"])
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
        Client(
            streamable_http_client(URL[0], http_client=http) if URL else stdio,
            mode="legacy" if HAS_SESSIONS else "auto",
            elicitation_callback=answer,
            message_handler=hear,
        ) as client,
    ):
        assert client.protocol_version == REVISION
        await list_call_and_refusal(client)
        await question(client)
        await cancel(client)
        await list_change(client, changed)


asyncio.run(main())
