//! One running server: starting and ending it, and judging each message from it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Entry;
use super::catalog::{Catalog, List};
use super::client::{Call, Client};
use super::http::Http;
use super::link::{Event, Events, Link};
use super::message::{GATE_ERROR, Message, NO_SUCH_METHOD, Payload};
use super::outbox::{FULL, SLOW};
use super::stdio::Stdio;
use crate::decide::monitor::gate::mcp::{self as rules, ServerRequest};
use crate::decide::policy::Transport;
use crate::enforce::activity::{Contact, Peer, Traffic};
use crate::enforce::gate::secrets::Secrets;
use crate::enforce::gate::{Pass, helper};
use crate::enforce::session::Flow;

/// Unique across instances, since a client may outlive one.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub struct Instance {
    pub entry: Entry,
    pass: Pass,
    secrets: OnceLock<Secrets>,
    link: OnceLock<Box<dyn Link>>,
    catalog: OnceLock<Result<Catalog, String>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<u64, Waiter>,
    clients: Vec<Weak<Client>>,
    /// Capabilities whose lists have changed since the catalog was made.
    changed: BTreeSet<String>,
    /// The tools that the server last listed.
    tools: BTreeSet<String>,
    ended: Option<String>,
}

/// A tool, or the parameters of a call to one.
#[derive(Deserialize)]
struct Named {
    name: String,
}

enum Waiter {
    Gate(SyncSender<Result<Message, String>>),
    /// With what the call is recorded as.
    Client(Arc<Client>, String),
}

impl Instance {
    pub fn new(entry: Entry, pass: Pass) -> Self {
        let (secrets, link, catalog) = Default::default();
        Self { entry, pass, secrets, link, catalog, state: Mutex::default() }
    }

    pub fn is_live(&self) -> bool {
        self.pass.is_valid() && self.state.lock().ended.is_none()
    }

    /// Starts the server if nobody has. An error is a sentence for the client.
    pub fn catalog(self: &Arc<Self>, timeout: Duration) -> Result<&Catalog, String> {
        let started = || self.start(timeout).inspect_err(|why| self.end(why));
        self.catalog.get_or_init(started).as_ref().map_err(|why| self.error_text(why))
    }

    fn start(self: &Arc<Self>, timeout: Duration) -> Result<Catalog, String> {
        let link = self.connect().map_err(|error| error.to_string())?;
        let link = self.link.get_or_init(|| link);
        let ask = |request| self.ask(request, timeout);
        let mut catalog = Catalog::initialize(&ask)?;
        link.set_protocol_version(&catalog.protocol_version);
        self.post(&Message::new("notifications/initialized", None));
        catalog.fetch_lists(&ask)?;
        if let Some(tools) = List::named("tools/list") {
            self.note_list(tools, catalog.items(tools));
        }
        Ok(catalog)
    }

    pub fn note_list(&self, list: &List, items: &[Payload]) {
        if list.capability == "tools" {
            let tools = items.iter().filter_map(|it| serde_json::from_str::<Named>(it.get()).ok());
            self.state.lock().tools = tools.map(|tool| tool.name).collect();
        }
    }

    /// What a request is recorded as: the tool that it calls, or else its method. The agent can put data
    /// in either, so only a known one is named.
    pub fn subject(&self, request: &Message) -> String {
        let method = request.method.as_deref().unwrap_or_default();
        let known = if method == "tools/call" {
            let tool = request.params::<Named>().map(|tool| tool.name);
            tool.filter(|name| self.state.lock().tools.contains(name))
        } else {
            rules::is_known_request(method).then(|| method.to_owned())
        };
        known.unwrap_or_else(|| "other".to_owned())
    }

    fn connect(self: &Arc<Self>) -> io::Result<Box<dyn Link>> {
        let (policy, server) = (self.pass.policy(), &self.entry.server);
        let weak = Arc::downgrade(self);
        let events: Events = Arc::new(move |event| {
            if let Some(instance) = weak.upgrade() {
                instance.handle_event(event);
            }
        });
        let mut secrets = Secrets::default();
        match &server.transport {
            Some(Transport::Stdio(command)) => {
                let mut command = helper::named(&policy, command)?;
                for (name, value) in &server.env {
                    command.env(name, secrets.resolve(&policy, value)?);
                }
                let secrets = self.secrets.get_or_init(|| secrets).clone();
                Ok(Box::new(Stdio::start(command, &self.entry.label, secrets, events)?))
            }
            Some(Transport::Url(url)) => {
                let url = secrets.resolve(&policy, url)?;
                self.secrets.get_or_init(|| secrets);
                Ok(Box::new(Http::start(&url, events)?))
            }
            None => Err(io::Error::other("its entry in the policy has no `command` and no `url`")),
        }
    }

    pub fn end(&self, why: &str) {
        let why = self.state.lock().ended.get_or_insert_with(|| why.to_owned()).clone();
        self.fail_all(&why);
        if let Some(link) = self.link.get() {
            link.close();
        }
    }

    pub fn error_text(&self, why: &str) -> String {
        format!("taintfs has no answer from {}: {why}", self.entry.label)
    }

    /// Subscribes a client to the server's notifications.
    pub fn attach(&self, client: &Arc<Client>) {
        let clients = &mut self.state.lock().clients;
        clients.retain(|client| client.strong_count() > 0);
        clients.push(Arc::downgrade(client));
    }

    pub fn has_changed(&self, capability: &str) -> bool {
        self.state.lock().changed.contains(capability)
    }

    /// Sends a request that the gate made, and waits. The caller must have the answer judged.
    pub fn ask(&self, request: Message, timeout: Duration) -> Result<Message, String> {
        let (sender, answer) = mpsc::sync_channel(1);
        let number = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        self.request(number, request, Waiter::Gate(sender));
        answer.recv_timeout(timeout).unwrap_or_else(|_| {
            self.stop_waiting(number);
            Err(timeout_text(timeout))
        })
    }

    /// Sends a client's request, which has been judged.
    pub fn call(&self, client: &Arc<Client>, id: Value, mut request: Message) {
        let number = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let progress_token = request.replace_param(&["_meta", "progressToken"], &number);
        let method = request.method.clone().unwrap_or_default();
        let call = Call { id, method, progress_token, last_activity: Instant::now() };
        client.state.lock().calls.insert(number, call);
        let subject = self.subject(&request);
        self.record(&subject, Traffic { sent: request.size(), ..Traffic::CALL });
        self.request(number, request, Waiter::Client(client.clone(), subject));
    }

    /// Sends a client's notification or answer, which has been judged.
    pub fn relay(&self, message: &Message) {
        self.record("", Traffic::sent(message.size()));
        self.post(message);
    }

    pub fn record(&self, detail: &str, traffic: Traffic) {
        let label = self.entry.level().map(Into::into);
        self.pass
            .record(Contact { peer: Peer::Mcp, name: &self.entry.name, detail, label }, traffic);
    }

    /// Sends a notification or an answer: the gate's own, or one that has been judged.
    pub fn post(&self, message: &Message) {
        if let Some(Err(error)) = self.link.get().map(|link| link.send(message.line(), None)) {
            log::warn!("{}: {error}", self.entry.label);
        }
    }

    pub fn stop_waiting(&self, number: u64) {
        self.state.lock().waiting.remove(&number);
    }

    fn request(&self, number: u64, request: Message, waiter: Waiter) {
        let mut state = self.state.lock();
        state.waiting.insert(number, waiter);
        let ended = state.ended.clone();
        drop(state);
        let sent = match (ended, self.link.get()) {
            (None, Some(link)) => {
                link.send(request.with_id(number).line(), Some(number)).map_err(|it| it.to_string())
            }
            (why, _) => Err(why.unwrap_or_default()),
        };
        if let Err(why) = sent {
            self.resolve(number, Err(why));
        }
    }

    fn fail_all(&self, why: &str) {
        let numbers: Vec<_> = self.state.lock().waiting.keys().copied().collect();
        numbers.into_iter().for_each(|number| self.resolve(number, Err(why.to_owned())));
    }

    fn resolve(&self, number: u64, answer: Result<Message, String>) {
        let waiter = self.state.lock().waiting.remove(&number);
        match (waiter, answer) {
            (None, _) => {}
            (Some(Waiter::Gate(sender)), answer) => drop(sender.try_send(answer)),
            (Some(Waiter::Client(client, _)), Err(why)) => {
                client.fail(number, &self.error_text(&why))
            }
            (Some(Waiter::Client(client, subject)), Ok(answer)) => {
                match self.pass.cross(Flow::Receive, &self.entry.outlet("receive")) {
                    Ok(()) => {
                        self.record(&subject, Traffic::received(answer.size()));
                        client.answer(number, answer, &self.pass);
                    }
                    Err(refusal) => client.fail(number, &refusal.to_string()),
                }
            }
        }
    }

    fn handle_event(&self, event: Event) {
        let json = match event {
            Event::Lost(number, why) => return self.resolve(number, Err(why)),
            Event::Ended(why) => return self.end(&why),
            // Many servers print a banner among their messages.
            Event::Message(json) if !json.trim_ascii_start().starts_with(b"{") => return,
            Event::Message(json) => json,
        };
        let hidden = self.secrets.get_or_init(Secrets::default).hide_in_json(json);
        match hidden.and_then(|json| Message::parse(&json)) {
            Ok(message) => match (message.method.clone(), message.id.clone()) {
                (Some(method), Some(id)) => self.handle_request(&method, id, &message),
                (Some(method), None) => self.handle_notification(&method, &message),
                (None, id) => {
                    if let Some(number) = id.as_ref().and_then(Value::as_u64) {
                        self.resolve(number, Ok(message));
                    }
                }
            },
            // There is no telling which request it was meant for.
            Err(_) => self.fail_all("it sent a message that is not JSON-RPC"),
        }
    }

    fn may_forward_unsolicited(&self) -> bool {
        rules::may_receive_unsolicited(self.pass.taint(), self.entry.level())
            && self.pass.cross(Flow::Receive, &self.entry.outlet("receive")).is_ok()
    }

    fn clients(&self) -> Vec<Arc<Client>> {
        self.state.lock().clients.iter().filter_map(Weak::upgrade).collect()
    }

    /// A request goes to a client that is in the middle of a call and has said that it can answer.
    fn handle_request(&self, method: &str, id: Value, request: &Message) {
        let capability = match rules::server_request(method) {
            ServerRequest::Acknowledge => return self.post(&Message::result(id, &json!({}))),
            ServerRequest::Roots => {
                let why = "taintfs does not pass on roots";
                return self.post(&Message::error(id, NO_SUCH_METHOD, why));
            }
            ServerRequest::Forward(capability) => capability,
        };
        let can_answer = |client: &Arc<Client>| {
            let state = client.state.lock();
            !state.calls.is_empty()
                && capability.is_none_or(|name| state.capabilities.get(name).is_some())
        };
        let able = self.clients().into_iter().filter(can_answer);
        match able.min_by_key(|client| client.outbox.backlog()) {
            Some(client) if client.outbox.backlog() <= FULL && self.may_forward_unsolicited() => {
                client.state.lock().server_requests.push(id);
                client.changed.notify_all();
                client.forward(request, &self.pass);
            }
            _ => self.post(&Message::error(id, GATE_ERROR, "no client can answer this now")),
        }
    }

    fn handle_notification(&self, method: &str, notification: &Message) {
        let list =
            method.strip_prefix("notifications/").and_then(|it| it.strip_suffix("/list_changed"));
        if let Some(capability @ ("tools" | "prompts" | "resources")) = list {
            self.state.lock().changed.insert(capability.to_owned());
        }
        if !self.may_forward_unsolicited() {
            return;
        }
        let params: Value = notification.params().unwrap_or_default();
        if method == "notifications/progress" {
            self.handle_progress(&params["progressToken"], notification.clone());
            return;
        }
        for client in self.clients() {
            let limit = if method == "notifications/message" { SLOW } else { FULL };
            let is_concerned = method != "notifications/cancelled"
                || client.state.lock().take_server_request(&params["requestId"]);
            if is_concerned && client.outbox.backlog() <= limit {
                client.forward(notification, &self.pass);
            }
        }
    }

    /// Progress goes to the client that made the call, with the token that it chose.
    fn handle_progress(&self, token: &Value, mut notification: Message) -> Option<()> {
        // Some servers turn every token into a string.
        let number = token.as_u64().or_else(|| token.as_str()?.parse().ok())?;
        let client = match self.state.lock().waiting.get(&number)? {
            Waiter::Client(client, _) => client.clone(),
            Waiter::Gate(_) => return None,
        };
        let mut state = client.state.lock();
        let call = state.calls.get_mut(&number)?;
        notification.replace_param(&["progressToken"], call.progress_token.as_ref()?)?;
        call.last_activity = Instant::now();
        (client.outbox.backlog() <= SLOW).then(|| client.forward(&notification, &self.pass))
    }
}

pub fn timeout_text(timeout: Duration) -> String {
    format!("it was silent for {} seconds. `taintfs mcp --timeout` allows more", timeout.as_secs())
}
