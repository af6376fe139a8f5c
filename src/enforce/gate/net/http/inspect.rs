//! One request to a host that has a kind: read whole, judged by the kind's rules, and sent anew.

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use super::client::{Client, origin_form};
use super::server::{Body, MAX_HEAD, strip_hop_by_hop, whole};
use super::{body, redact};
use crate::decide::monitor::gate::request::{self, Asked, Origin, Outgoing, Ruling};
use crate::decide::policy::{ListedHost, Policy};
use crate::enforce::activity::{Peer, Traffic};
use crate::enforce::gate::net::check::HostCheck;
use crate::enforce::gate::net::failure::Failure;
use crate::enforce::gate::net::invalid;
use crate::enforce::session::Flow;

const MAX_REDIRECTS: usize = 5;

pub async fn answer(
    client: &Client<'_>,
    origin: &Origin,
    request: Request<Incoming>,
) -> Result<Response<Body>, Failure> {
    let network = client.network;
    let check = HostCheck::of(&network.pass, origin.target.clone());
    let (mut head, body) = request.into_parts();
    let path = head.uri.path_and_query().filter(|_| head.method != Method::CONNECT);
    let path = path.map(|_| origin_form(&head.uri));
    head.uri = path
        .and_then(|path| path.parse::<Uri>().ok())
        .ok_or_else(|| Failure::Malformed(invalid("it has no path")))?;
    let wants_upgrade = head.headers.contains_key(header::UPGRADE);
    let encoding = head.headers.remove(header::CONTENT_ENCODING);
    strip_hop_by_hop(&mut head.headers);
    head.headers.remove(header::HOST);
    head.headers.remove(header::CONTENT_LENGTH);
    let (body, _share) =
        body::read(body, encoding, request::max_body(check.kind), &network.memory).await?;

    check.cross("connect", Flow::Send)?;
    let (policy, target) = (network.pass.policy(), &origin.target);
    let Some(host) =
        policy.host(target.host(), target.port()).listed.filter(|it| it.kind == check.kind)
    else {
        return Err(Failure::Stale);
    };
    let taint = network.pass.taint();
    let request = Request::from_parts(head, body);
    let ruling = request::judge(Asked { request: &request, wants_upgrade, target, host, taint });
    drop(request);
    match ruling {
        Ruling::Answer(response) => Ok(response.map(whole)),
        Ruling::Refuse { status, rule } => Err(refuse(&check, status, &rule)),
        Ruling::Send(outgoing) => send(client, &check, origin, (&policy, host), *outgoing).await,
    }
}

fn refuse(check: &HostCheck, status: StatusCode, rule: &str) -> Failure {
    check
        .forbid("request", rule)
        .err()
        .map_or(Failure::Stale, |refusal| Failure::Forbidden(status, refusal))
}

async fn send(
    client: &Client<'_>,
    check: &HostCheck,
    origin: &Origin,
    (policy, host): (&Policy, &ListedHost),
    Outgoing { mut request, credential, flow, follows_redirects, package, only_if }: Outgoing,
) -> Result<Response<Body>, Failure> {
    if flow == Flow::Call {
        check.call()?;
    }
    if let Some(url) = only_if {
        let (other, uri) = request::redirect(policy, origin, request.uri(), &url)
            .map_err(|rule| refuse(check, StatusCode::FORBIDDEN, &rule))?;
        let mut first = framed(&request);
        *first.uri_mut() = uri;
        let response = client.send(check, &other, first).await?;
        if !response.status().is_success() {
            return Ok(response.map(BodyExt::boxed));
        }
        Limited::new(response.into_body(), MAX_HEAD).collect().await.ok();
    }
    let without_credential = request.headers().clone();
    let mut secrets = Vec::new();
    if let Some(credential) = &credential {
        let insert = || client.network.keys.insert(policy, host, credential, request.headers_mut());
        secrets = tokio::task::block_in_place(insert).map_err(Failure::NoKey)?;
        // Only now is it known whether there is a key. A local model may need none.
        if let Some(rule) = origin.rule_against(host, *request.headers() != without_credential) {
            return Err(refuse(check, StatusCode::FORBIDDEN, rule));
        }
    }
    let mut origin = origin.clone();
    for _ in 0..=MAX_REDIRECTS {
        if !secrets.is_empty() {
            request
                .headers_mut()
                .insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let response = client.send(check, &origin, framed(&request)).await?;
        let location = response.headers().get(header::LOCATION);
        let Some(location) =
            location.filter(|_| follows_redirects && response.status().is_redirection())
        else {
            if let Some(package) = package.filter(|_| response.status().is_success()) {
                check.record(Peer::Package, &package, Traffic::CALL);
            }
            return deliver(response, &secrets, &origin);
        };
        let (next, uri) = request::redirect(policy, &origin, request.uri(), location)
            .map_err(|rule| refuse(check, StatusCode::FORBIDDEN, &rule))?;
        if next != origin {
            request.headers_mut().clone_from(&without_credential);
        }
        (origin, *request.uri_mut()) = (next, uri);
        // The connection can be used again only after the whole answer.
        Limited::new(response.into_body(), MAX_HEAD).collect().await.ok();
    }
    Err(Failure::Unreachable(origin.target, invalid("it redirects too often")))
}

fn framed(request: &Request<Bytes>) -> Request<Body> {
    let mut framed = request.clone().map(whole);
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        framed.headers_mut().insert(header::CONTENT_LENGTH, request.body().len().into());
    }
    framed
}

fn deliver(
    response: Response<Body>,
    secrets: &[String],
    origin: &Origin,
) -> Result<Response<Body>, Failure> {
    let is_encoded =
        response.headers().get_all(header::CONTENT_ENCODING).iter().any(|it| it != "identity");
    if is_encoded && !secrets.is_empty() {
        let problem = "it compressed its answer unasked, so that cannot be searched for the key";
        return Err(Failure::Unreachable(origin.target.clone(), invalid(problem)));
    }
    Ok(redact::redact(response, secrets))
}
