//! The rules for MCP servers: which messages reach a server, and which of its messages come back.
//!
//! In each function `server` is the server's [`level`].

use super::accepted;
use crate::decide::label::Label;
use crate::decide::level::Level;
use crate::decide::policy::McpServer;

/// The operation that stands for every method which the gate does not know.
const UNKNOWN: &str = "request";

/// `None` for a server that is never started: one that is disabled or has no classification.
pub fn level(server: &McpServer) -> Option<Level> {
    server.level.filter(|_| server.enabled)
}

/// What becomes of a client's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientRequest {
    /// The gate answers from what it asked when the server started, so nothing is sent or raised.
    Initialize,
    /// The gate answers with an empty result.
    Acknowledge,
    /// The gate answers that there is no such method.
    Decline,
    /// The gate answers, and asks the server anew only if [`is_at_level`].
    List,
    /// It is judged as a call, and the audit log names it by this operation. The agent chooses the
    /// method, and the log must hold none of its data.
    Call(&'static str),
}

pub fn client_request(method: &str) -> ClientRequest {
    const LOGGED: [&str; 4] =
        ["tools/call", "resources/read", "prompts/get", "completion/complete"];
    match method {
        "initialize" => ClientRequest::Initialize,
        "ping" | "logging/setLevel" => ClientRequest::Acknowledge,
        // Newer clients open with this, and fall back to `initialize` when it is unknown.
        "server/discover" => ClientRequest::Decline,
        "tools/list" | "prompts/list" | "resources/list" | "resources/templates/list" => {
            ClientRequest::List
        }
        _ => ClientRequest::Call(LOGGED.into_iter().find(|&it| it == method).unwrap_or(UNKNOWN)),
    }
}

/// Whether the method is one of a fixed few, and so holds no data.
pub fn is_known_request(method: &str) -> bool {
    client_request(method) != ClientRequest::Call(UNKNOWN)
}

/// Whether a client's notification is judged and sent on. These two belong to the handshake and to
/// roots, which the gate handles itself.
pub fn forwards_notification(method: &str) -> bool {
    !matches!(method, "notifications/initialized" | "notifications/roots/list_changed")
}

/// Whether the answer to a list names what the server holds rather than what it can do. The gate
/// does not ask for such a list in advance, since a session would get it without a raise.
pub fn lists_data(method: &str) -> bool {
    method == "resources/list"
}

/// Whether the gate may ask the server something for a client, with no refusal and no raise.
pub fn is_at_level(taint: Label, server: Option<Level>, is_shared: bool) -> bool {
    server.is_some_and(|level| level == taint.level && taint.flows_to(accepted(level, is_shared)))
}

/// Whether a session gets a message that it did not ask for. Such a message is dropped rather than
/// allowed to raise the taint, or a server could taint every session by logging at start-up.
pub fn may_receive_unsolicited(taint: Label, server: Option<Level>) -> bool {
    server.is_some_and(|level| level <= taint.level)
}

/// What becomes of a server's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerRequest<'m> {
    /// The gate answers with an empty result.
    Acknowledge,
    /// A server runs outside the sandbox, and would take a client's roots as permission to open
    /// those directories. So the gate answers with an error.
    Roots,
    /// It goes to a client that has a call open and has declared this capability, if any.
    Forward(Option<&'m str>),
}

pub fn server_request(method: &str) -> ServerRequest<'_> {
    match method.split('/').next() {
        Some("ping") => ServerRequest::Acknowledge,
        Some("roots") => ServerRequest::Roots,
        first => {
            ServerRequest::Forward(first.filter(|&it| matches!(it, "sampling" | "elicitation")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Level::Internal;

    #[test]
    fn only_an_enabled_and_classified_server_has_a_level() {
        let level_of = |level, enabled| {
            let (env, rule) = Default::default();
            super::level(&McpServer {
                level,
                enabled,
                is_shared: false,
                transport: None,
                env,
                rule,
            })
        };
        assert_eq!(level_of(Some(Internal), true), Some(Internal));
        assert_eq!([level_of(Some(Internal), false), level_of(None, true)], [None, None]);
    }

    #[test]
    fn the_gate_never_raises_a_session_that_made_no_call() {
        let for_each_taint =
            |rule: fn(_, _) -> bool, server| Level::ALL.map(|it| rule(it.into(), server));
        let in_compartment = "INTERNAL{acme}".parse().unwrap();
        assert_eq!(
            [false, true].map(|shared| is_at_level(in_compartment, Some(Internal), shared)),
            [false, true]
        );
        let is_at_level = |taint, server| is_at_level(taint, server, false);
        assert_eq!(for_each_taint(is_at_level, Some(Internal)), [false, true, false, false]);
        assert_eq!(
            for_each_taint(may_receive_unsolicited, Some(Internal)),
            [false, true, true, true]
        );
        assert_eq!(for_each_taint(is_at_level, None), [false; 4]);
        assert_eq!(for_each_taint(may_receive_unsolicited, None), [false; 4]);
        assert!(lists_data("resources/list") && !lists_data("tools/list"));
    }

    #[test]
    fn an_unknown_method_is_judged_and_is_not_logged_by_name() {
        assert_eq!(client_request("tools/call"), ClientRequest::Call("tools/call"));
        for method in ["the-secret", "tools/list/", "Ping", ""] {
            assert_eq!(client_request(method), ClientRequest::Call("request"));
        }
        assert!(forwards_notification("notifications/other"));
        assert!(!forwards_notification("notifications/roots/list_changed"));
    }

    #[test]
    fn a_server_never_learns_a_clients_roots() {
        assert_eq!(server_request("roots/list"), ServerRequest::Roots);
        assert_eq!(server_request("ping"), ServerRequest::Acknowledge);
        assert_eq!(
            server_request("sampling/createMessage"),
            ServerRequest::Forward(Some("sampling"))
        );
        assert_eq!(server_request("tasks/get"), ServerRequest::Forward(None));
    }
}
