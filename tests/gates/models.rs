//! A scripted model's answers: a call of a tool or, with none, "All done."

use std::io::Write;

use serde_json::{Value, json};

/// In the form of Anthropic's Messages API. `call` is a tool's name and input.
pub fn answer_as_anthropic(mut stream: impl Write, turn: usize, call: Option<(&str, Value)>) {
    let (block, delta, stop) = match call {
        Some((tool, input)) => (
            json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "All done."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "scripted",
        "content": [], "usage": usage,
    });
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let frame =
        |event: Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close";
    write!(stream, "{head}\r\n\r\n{}", events.map(frame).concat()).ok();
}

/// In the form of OpenAI's Responses API.
pub fn answer_as_openai(mut stream: impl Write, turn: usize, command: Option<&str>) {
    let item = match command {
        Some(command) => json!({
            "type": "function_call", "call_id": format!("call{turn}"), "name": "exec_command",
            "arguments": json!({"cmd": command, "login": false}).to_string(),
        }),
        None => json!({
            "type": "message", "role": "assistant",
            "content": [{"type": "output_text", "text": "All done."}],
        }),
    };
    let events = [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("response{turn}")}}),
    ];
    let body = events.map(|event: Value| format!("data: {event}\n\n")).concat();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close";
    write!(stream, "{head}\r\n\r\n{body}").ok();
}
