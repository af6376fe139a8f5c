//! What a model provider may be sent: inference under the owner's credential, and above PUBLIC nothing
//! that makes it contact or store for a third party.

mod allowance;
mod body;
mod edit;
mod fields;
mod head;
mod routes;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use serde_json::json;

use self::allowance::{Allowance, quoted};
use self::routes::Route;
use super::{Asked, Outgoing, Ruling};
pub use crate::decide::monitor::gate::keys::Credential;
use crate::decide::policy::{Api, Feature};

/// Agents show the message of this status and carry on. They answer 401 and 403 by asking for a login,
/// and most others by trying again.
pub const REFUSED: StatusCode = StatusCode::BAD_REQUEST;

const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn judge(api: Api, asked: Asked) -> Ruling {
    if asked.wants_upgrade {
        // Codex takes this status as the sign to use HTTP.
        let status = StatusCode::UPGRADE_REQUIRED;
        return answer(status, error(api, status, "taintfs passes no WebSocket to a provider"));
    }
    rule(api, asked).unwrap_or_else(|rule| Ruling::Refuse { status: REFUSED, rule })
}

fn rule(api: Api, Asked { request, target, host, taint, .. }: Asked) -> Result<Ruling, String> {
    let allowance = Allowance { taint, features: &host.features, is_kept: false };
    let (method, path) = (request.method().as_str(), request.uri().path());
    let called = || quoted(&format!("{method} {path}"));
    let unknown =
        || format!("{} is not inference, a count of tokens or a list of models", called());
    let (route, name) = routes::find(api, method, path).ok_or_else(unknown)?;

    let content = match route {
        Route::Json(dialect) => {
            if fields::searches_by_itself(name) {
                allowance.require(Feature::WebSearch, name)?;
            }
            let body = body::Judge::new(dialect, allowance, target.host()).body(request.body())?;
            // Under another type or character set, the provider would read other fields in these bytes.
            Some((JSON, body))
        }
        Route::Upload => {
            allowance.require(Feature::Files, path)?;
            request.headers().get(CONTENT_TYPE).map(|it| (it.clone(), request.body().clone()))
        }
        Route::Stored => allowance.require(Feature::Files, path).map(|()| None)?,
        Route::DomainCheck if !allowance.is_public() => {
            return Ok(answer(StatusCode::OK, json!({"can_fetch": true}).to_string()));
        }
        Route::Read | Route::DomainCheck => None,
        Route::Login => {
            return Err("a run cannot make, renew or end a login: do that outside taintfs, and \
                        live sessions use the new login at once"
                .to_owned());
        }
        Route::Local(status, body) => return Ok(answer(status, body.to_owned())),
    };

    let mut sent = Request::new(Bytes::new());
    *sent.method_mut() = request.method().clone();
    *sent.uri_mut() = head::uri(request).ok_or_else(unknown)?;
    *sent.headers_mut() = head::headers(request.headers(), allowance);
    if let Some((content_type, body)) = content {
        sent.headers_mut().insert(CONTENT_TYPE, content_type);
        *sent.body_mut() = body;
    }
    let credential = Credential::OfProvider {
        api: if let Route::Json(dialect) = route { dialect } else { api },
        target: target.clone(),
        presented: head::presented(request),
    };
    Ok(Ruling::Send(Box::new(Outgoing { credential: Some(credential), ..Outgoing::new(sent) })))
}

fn answer(status: StatusCode, body: String) -> Ruling {
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    Ruling::Answer(response)
}

/// The body of an error, as this API's clients expect it.
pub fn error(api: Api, status: StatusCode, message: &str) -> String {
    let by_fault = |client, server| if status.is_server_error() { server } else { client };
    let body = match api {
        Api::Anthropic => {
            let kind = by_fault("invalid_request_error", "api_error");
            json!({"type": "error", "error": {"type": kind, "message": message}})
        }
        Api::OpenAi => {
            let kind = by_fault("invalid_request_error", "server_error");
            json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
        }
        Api::Gemini => {
            let kind = by_fault("FAILED_PRECONDITION", "UNAVAILABLE");
            json!({"error": {"code": status.as_u16(), "message": message, "status": kind}})
        }
    };
    body.to_string()
}
