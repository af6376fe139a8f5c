//! The server that a client sees: it answers what it can itself, and judges the rest.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::catalog::{Catalog, List};
use super::client::Client;
use super::instance::{Instance, timeout_text};
use super::message::{GATE_ERROR, Message, NO_SUCH_METHOD, PARSE_ERROR, TOO_LARGE, read_line};
use super::{ClientOptions, Entry, Servers};
use crate::decide::monitor::gate::mcp::{self as rules, ClientRequest};
use crate::enforce::activity::Traffic;
use crate::enforce::gate::Pass;
use crate::enforce::session::Flow;

const MAX_OPEN_CALLS: usize = 256;

struct Frontend<'s> {
    servers: &'s Servers,
    options: &'s ClientOptions,
    pass: Pass,
    client: Arc<Client>,
    /// The instance that this client last used.
    instance: Option<Arc<Instance>>,
}

pub fn serve(
    servers: &Servers,
    pass: Pass,
    options: &ClientOptions,
    stream: UnixStream,
) -> io::Result<()> {
    let client = Arc::new(Client::new(stream.try_clone()?));
    let mut frontend = Frontend { servers, options, pass, client: client.clone(), instance: None };
    thread::scope(|scope| {
        let writer = thread::Builder::new().name("gate-mcp-client".into());
        writer.spawn_scoped(scope, || client.write_messages())?;
        let ended = frontend.read(&stream);
        frontend.finish();
        client.outbox.close();
        ended
    })
}

impl Frontend<'_> {
    fn read(&mut self, stream: &UnixStream) -> io::Result<()> {
        let mut input = BufReader::with_capacity(64 << 10, stream);
        let mut partial = Vec::new();
        loop {
            self.client.outbox.wait_until_not_slow();
            let wait = self.expire().map(|due| due.duration_since(Instant::now()));
            stream.set_read_timeout(wait.map(|wait| wait.max(Duration::from_millis(1))))?;
            match read_line(&mut input, &mut partial) {
                Ok(None) => return Ok(()),
                Ok(Some(line)) if line.trim_ascii().is_empty() => {}
                Ok(Some(line)) => match Message::parse(&line) {
                    Ok(message) => self.handle(message),
                    Err(error) => self.reject(&error.to_string()),
                },
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                    self.reject(TOO_LARGE);
                    stream.set_read_timeout(None)?;
                    input.skip_until(b'\n')?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn reject(&self, why: &str) {
        let text = format!("taintfs cannot read this message: {why}");
        self.client.send(&Message::error(Value::Null, PARSE_ERROR, &text));
    }

    /// Fails the calls that have waited too long, and returns when the next one is due.
    fn expire(&self) -> Option<Instant> {
        let (instance, timeout) = (self.instance.as_ref()?, self.options.timeout);
        loop {
            let (number, due) = self.client.state.lock().next_due(timeout)?;
            if due > Instant::now() {
                return Some(due);
            }
            instance.stop_waiting(number);
            // The client chose the time of this cancellation, so it is judged as data from the client.
            let outlet = instance.entry.outlet("cancel");
            if self.is_at_level(&instance.entry) && self.pass.cross(Flow::Send, &outlet).is_ok() {
                instance.post(&cancellation(number));
            }
            self.client.fail(number, &instance.error_text(&timeout_text(timeout)));
        }
    }

    /// False when waiting cannot help: the client has gone, or the server is waiting for it.
    fn await_fewer_calls_than(&self, limit: usize) -> bool {
        while let Some(due) = self.expire() {
            let mut state = self.client.state.lock();
            if state.calls.len() < limit {
                break;
            }
            if state.disconnected || !state.server_requests.is_empty() {
                return false;
            }
            self.client.changed.wait_until(&mut state, due);
        }
        true
    }

    /// A client may close its input and still want its answers.
    fn finish(&self) {
        let Some(instance) = &self.instance else { return };
        while !self.await_fewer_calls_than(1) {
            let mut state = self.client.state.lock();
            let server_requests = std::mem::take(&mut state.server_requests);
            let abandoned =
                if state.disconnected { std::mem::take(&mut state.calls) } else { [].into() };
            drop(state);
            abandoned.into_keys().for_each(|number| instance.stop_waiting(number));
            for id in server_requests {
                instance.post(&Message::error(id, GATE_ERROR, "the client has gone"));
            }
        }
    }

    fn handle(&mut self, message: Message) {
        if self.options.outlives_reset {
            self.pass = self.pass.renewed();
        }
        match (message.method.clone(), message.id.clone()) {
            (Some(method), Some(id)) => {
                if let Err(why) = self.request(&method, id.clone(), message) {
                    self.client.send(&Message::failure(id, &method, &why));
                }
            }
            (Some(method), None) => self.notification(&method, message),
            (None, Some(id)) => self.answer(id, &message),
            (None, None) => self.reject("it has no method and no id"),
        }
    }

    fn request(&mut self, method: &str, id: Value, request: Message) -> Result<(), String> {
        let entry =
            Entry::find(&self.pass.policy(), &self.options.server).map_err(|it| it.to_string())?;
        let answer = match rules::client_request(method) {
            ClientRequest::Initialize => Message::result(id, &self.initialize(&entry, &request)?),
            ClientRequest::Acknowledge => Message::result(id, &json!({})),
            ClientRequest::Decline => Message::error(id, NO_SUCH_METHOD, "use `initialize`"),
            ClientRequest::List => {
                self.list(&entry, List::named(method).ok_or("there is no such list")?, id)?
            }
            ClientRequest::Call(operation) => {
                self.cross(Flow::Call, &entry, operation)?;
                return self.call(&entry, id, request);
            }
        };
        self.client.send(&answer);
        Ok(())
    }

    fn initialize(&mut self, entry: &Entry, request: &Message) -> Result<Value, String> {
        let params: Value = request.params().unwrap_or_default();
        self.client.state.lock().capabilities = params["capabilities"].clone();
        let wanted = params["protocolVersion"].as_str().unwrap_or_default();
        match entry.disabled_reason() {
            Some(why) => Ok(Catalog::for_disabled_server(why).initialize_result(wanted)),
            None => Ok(self.join(entry).catalog(self.options.timeout)?.initialize_result(wanted)),
        }
    }

    /// The catalog's list, or the present one if that can be had without a raise or a refusal.
    fn list(&mut self, entry: &Entry, list: &List, id: Value) -> Result<Message, String> {
        if entry.disabled_reason().is_some() {
            return Ok(list.answer(id, &[]));
        }
        let instance = self.join(entry);
        let catalog = instance.catalog(self.options.timeout)?;
        let is_current = !list.is_data() && !instance.has_changed(list.capability);
        if is_current || !catalog.offers(list) || !self.is_at_level(entry) {
            if catalog.offers(list) && !self.is_at_level(entry) {
                self.client.state.lock().incomplete_lists.insert(list.capability);
            }
            return Ok(list.answer(id, catalog.items(list)));
        }
        self.cross(Flow::Call, entry, "list")?;
        let items = list.fetch(&|request| {
            instance.record(&instance.subject(&request), Traffic::CALL);
            instance.ask(request, self.options.timeout)
        });
        self.cross(Flow::Receive, entry, "receive")?;
        let items = items.map_err(|why| instance.error_text(&why))?;
        instance.note_list(list, &items);
        Ok(list.answer(id, &items))
    }

    fn call(&mut self, entry: &Entry, id: Value, request: Message) -> Result<(), String> {
        let instance = self.join(entry);
        instance.catalog(self.options.timeout)?;
        if !self.await_fewer_calls_than(MAX_OPEN_CALLS) {
            return Err(instance.error_text(&format!("{MAX_OPEN_CALLS} calls are already open")));
        }

        let incomplete_lists = std::mem::take(&mut self.client.state.lock().incomplete_lists);
        for list in
            incomplete_lists.into_iter().filter(|&it| it == "resources" || instance.has_changed(it))
        {
            self.client.send(&Message::new(&format!("notifications/{list}/list_changed"), None));
        }

        instance.call(&self.client, id, request);
        Ok(())
    }

    /// A notification gets no answer, so the client does not learn of a refusal here.
    fn notification(&self, method: &str, mut notification: Message) {
        let Some(instance) = &self.instance else { return };
        match method {
            _ if !rules::forwards_notification(method) => return,
            "notifications/cancelled" => {
                let params: Value = notification.params().unwrap_or_default();
                let mut state = self.client.state.lock();
                let named = state.calls.iter().find(|(_, call)| call.id == params["requestId"]);
                let Some((&number, _)) = named else { return };
                state.calls.remove(&number);
                drop(state);
                instance.stop_waiting(number);
                notification = cancellation(number);
            }
            _ => {}
        }
        if instance.is_live() && self.cross(Flow::Send, &instance.entry, "notify").is_ok() {
            instance.relay(&notification);
        }
    }

    /// The client's answer to a request of the server's.
    fn answer(&self, id: Value, answer: &Message) {
        let was_asked = self.client.state.lock().take_server_request(&id);
        let Some(instance) = self.instance.as_ref().filter(|it| was_asked && it.is_live()) else {
            return;
        };
        match self.cross(Flow::Send, &instance.entry, "answer") {
            Ok(()) => instance.relay(answer),
            // The refusal's own text names the file that raised the taint.
            Err(_) => instance.post(&Message::error(id, GATE_ERROR, "taintfs refused the answer")),
        }
    }

    fn cross(&self, flow: Flow, entry: &Entry, operation: &str) -> Result<(), String> {
        self.pass.cross(flow, &entry.outlet(operation)).map_err(|refusal| refusal.to_string())
    }

    fn is_at_level(&self, entry: &Entry) -> bool {
        rules::is_at_level(self.pass.taint(), entry.level(), entry.server.is_shared)
    }

    fn join(&mut self, entry: &Entry) -> Arc<Instance> {
        let instance = self.servers.instance(entry, &self.pass);
        if !self.instance.as_ref().is_some_and(|last| Arc::ptr_eq(last, &instance)) {
            self.client.state.lock().server_requests.clear();
            instance.attach(&self.client);
            self.instance = Some(instance.clone());
        }
        instance
    }
}

fn cancellation(number: u64) -> Message {
    Message::new("notifications/cancelled", Some(json!({"requestId": number})))
}
