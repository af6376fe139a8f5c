#!/bin/sh
# Usage: server.sh TEXT
# A small MCP server whose one tool answers with TEXT.
exec jq --compact-output --unbuffered --arg text "$1" 'select(.id) | {jsonrpc, id, result: ({
    "initialize": {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "demo", version: "1"}},
    "tools/list": {tools: [{name: "answer", inputSchema: {type: "object"}}]},
    "tools/call": {content: [{type: "text", $text}]}
}[.method] // {})}'
