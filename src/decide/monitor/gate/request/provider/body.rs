//! Judging the JSON of a request to a model, in one pass that builds no tree.
//!
//! The body is sent on as it came, because signatures and the provider's cache depend on its bytes. So
//! it passes only if every parser must read it alike: it is strict JSON in UTF-8, and no object outside
//! the user's own data has two names that any parser would take for one.
//!
//! One thing is changed. Codex offers live web search in every request, so a refusal would stop it
//! altogether. That search is switched to OpenAI's own index, or removed for any other host.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::{fmt, mem};

use bytes::Bytes;
use foldhash::quality::FixedState;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::allowance::{Allowance, quoted};
use super::edit::{self, Edit};
use super::fields::{self, Meaning};
use crate::decide::policy::{Api, Feature, providers};

pub(super) struct Judge<'a> {
    api: Api,
    allowance: Allowance<'a>,
    /// The host keeps OpenAI's promise that `external_web_access: false` searches only its own index.
    has_offline_search: bool,
    /// The host is no known provider's, so it may pass the request on as the body tells it to.
    is_gateway: bool,
    text: &'a str,
    /// The current name, folded.
    folded: String,
    /// The hashes of the folded names in each object that is open.
    names: Vec<u64>,
    edits: Vec<Edit>,
    refusal: Option<String>,
}

impl<'a> Judge<'a> {
    pub fn new(api: Api, allowance: Allowance<'a>, host: &str) -> Self {
        let (folded, names) = (String::new(), Vec::new());
        Self {
            api,
            allowance,
            has_offline_search: providers::OPENAI.hosts.contains(&host),
            is_gateway: providers::of_host(host).is_none(),
            text: "",
            folded,
            names,
            edits: Vec::new(),
            refusal: None,
        }
    }

    /// The body to send, or the rule that refuses it.
    pub fn body(mut self, body: &'a Bytes) -> Result<Bytes, String> {
        self.text = str::from_utf8(body).map_err(|_| "the request's body is not UTF-8")?;
        let mut parser = serde_json::Deserializer::from_str(self.text);
        let top = Value { judge: &mut self, meaning: Meaning::Structure, name: "" };
        parser.deserialize_map(top).and_then(|()| parser.end()).map_err(|error| {
            // The parser's own message can quote the body, which must not reach the log.
            self.refusal.take().unwrap_or_else(|| {
                let (line, column) = (error.line(), error.column());
                format!(
                    "the request's body is not a JSON object that taintfs can judge, at line \
                     {line}, column {column}"
                )
            })
        })?;
        if self.edits.is_empty() {
            return Ok(body.clone());
        }
        let sent = edit::apply(self.text, self.edits).map(Bytes::from);
        sent.ok_or_else(|| "taintfs could not turn off the request's web search".to_owned())
    }

    /// Where `part` is in the text, if the parser has not had to copy it.
    fn offset_of(&self, part: &str) -> Option<usize> {
        let offset = part.as_ptr().addr().checked_sub(self.text.as_ptr().addr());
        offset.filter(|offset| *offset < self.text.len())
    }

    /// Ends the pass. The parser's error type cannot carry the rule.
    fn refuse<E: Error>(&mut self, rule: String) -> Result<(), E> {
        self.refusal = Some(rule);
        Err(E::custom("refused"))
    }

    fn require<E: Error>(&mut self, feature: Feature, what: &str) -> Result<(), E> {
        self.allowance.require(feature, what).or_else(|rule| self.refuse(rule))
    }

    fn forbid_delivery<E: Error>(&mut self, what: &str) -> Result<(), E> {
        if self.allowance.is_public() {
            return Ok(());
        }
        let (what, taint) = (quoted(what), self.allowance.taint);
        self.refuse(format!("{what} could make the provider deliver {taint} data to a third party"))
    }

    /// Notes a name of the open object, in the form that [`fields`] uses. Go's parser ignores case, even
    /// beyond ASCII, and one in C ends a name at a NUL.
    fn note(&mut self, name: &str) {
        self.folded.clear();
        let kept = name.chars().take_while(|c| *c != '\0').filter(|c| !matches!(c, '_' | '-'));
        self.folded.extend(kept.map(|c| match c {
            '\u{17f}' => 's',
            '\u{212a}' => 'k',
            '\u{130}' | '\u{131}' => 'i',
            _ => c.to_ascii_lowercase(),
        }));
        self.names.push(FixedState::default().hash_one(&self.folded));
    }

    /// Whether the value after `name` is a string. It is known only if `name` is a part of the text.
    fn has_string_after(&self, name: &str) -> bool {
        let end = self.offset_of(name).map(|start| start + name.len());
        let rest = end.and_then(|end| self.text.get(end..)).unwrap_or_default();
        rest.starts_with("\":\"") || rest.starts_with("\": \"")
    }

    /// Closes the object whose names begin at `first`.
    fn close<E: Error>(&mut self, first: usize) -> Result<(), E> {
        let names = self.names.get_mut(first..).unwrap_or_default();
        names.sort_unstable();
        let has_twins = names.windows(2).any(|pair| pair.first() == pair.last());
        self.names.truncate(first);
        match has_twins {
            true => self.refuse("an object in the request has the same field twice".to_owned()),
            false => Ok(()),
        }
    }

    /// What keeps a search tool off the web, if it has the switches that Codex gives it.
    fn without_search(&self, seen: &Seen) -> Option<Vec<Edit>> {
        let switches = [seen.external_web_access?, seen.indexed_web_access.unwrap_or("false")];
        if self.api != Api::OpenAi || !switches.iter().all(|it| matches!(*it, "true" | "false")) {
            return None;
        }
        if !self.has_offline_search {
            return Some(vec![Edit::remove_item(self.text, seen.first_name?)?]);
        }
        let on = switches.into_iter().filter(|switch| *switch == "true");
        on.map(|on| self.offset_of(on).map(Edit::switch_off)).collect()
    }

    fn refuse_setting<E: Error>(&mut self, name: &str) -> Result<(), E> {
        let name = quoted(name);
        self.refuse(format!(
            "{name} could give a gateway another credential, server or log: set it in the gateway"
        ))
    }

    /// Judges what only the whole of an object shows. `meaning` is the object's own.
    fn object<E: Error>(&mut self, meaning: Meaning, seen: &Seen) -> Result<(), E> {
        let kind = seen.kind.as_deref();
        let is_result = kind.is_some_and(|kind| fields::RESULT_BLOCKS.contains(&kind));
        if seen.has_url && !is_result {
            self.require(Feature::UrlSources, "url")?;
        }
        let is_tool = matches!(meaning, Meaning::Tool | Meaning::Environment);
        let names_stored = match meaning {
            Meaning::Items => kind.is_none() || !seen.has_contents,
            _ => meaning == Meaning::Container,
        };
        if seen.has_id && names_stored {
            self.require(Feature::Files, "id")?;
        }
        match (kind, kind.and_then(fields::feature_of_type)) {
            (Some("web_search"), _) if !self.allowance.allows(Feature::WebSearch) => {
                match self.without_search(seen) {
                    Some(edits) => {
                        self.edits.extend(edits);
                        Ok(())
                    }
                    None => self.require(Feature::WebSearch, "web_search"),
                }
            }
            (Some(kind @ fields::NETWORK_POLICY), Some(feature)) => {
                let allowance = Allowance { is_kept: true, ..self.allowance };
                allowance.require(feature, kind).or_else(|rule| self.refuse(rule))
            }
            (Some(kind), Some(feature)) => self.require(feature, kind),
            (Some(kind), None) if is_tool && !fields::is_harmless_type(kind) => {
                self.require(Feature::Tool(kind), kind)
            }
            (None, _) if is_tool && self.api != Api::Gemini && !seen.has_name => {
                self.refuse("a tool in the request has neither a type nor a name".to_owned())
            }
            _ => Ok(()),
        }
    }
}

/// What an object's fields have shown. A fact that lets more pass counts only in its exact spelling.
#[derive(Default)]
struct Seen<'de> {
    kind: Option<Cow<'de, str>>,
    /// The offset of its first name.
    first_name: Option<usize>,
    has_name: bool,
    has_id: bool,
    /// It has a field other than those that name a stored item.
    has_contents: bool,
    /// A block of content has a `url` of its own.
    has_url: bool,
    /// The JSON of these fields.
    external_web_access: Option<&'de str>,
    indexed_web_access: Option<&'de str>,
}

/// A string that is copied only if it has an escape.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The next value, which is in the field `name`.
struct Value<'j, 'a> {
    judge: &'j mut Judge<'a>,
    meaning: Meaning,
    name: &'j str,
}

impl Value<'_, '_> {
    /// Judges the field `name` of this object, and reads its value.
    fn field<'de, A: MapAccess<'de>>(
        &mut self,
        name: &str,
        map: &mut A,
        seen: &mut Seen<'de>,
    ) -> Result<(), A::Error> {
        let judge = &mut *self.judge;
        judge.note(name);
        // An MCP tool has headers of its own.
        if judge.is_gateway
            && !matches!(self.meaning, Meaning::Tool | Meaning::Variables)
            && fields::is_gateway_setting(&judge.folded)
        {
            return match map.next_value::<&RawValue>()?.get() {
                "null" | "{}" | "[]" => Ok(()),
                _ => judge.refuse_setting(name),
            };
        }
        let meaning = match self.meaning {
            Meaning::Variables => Meaning::Structure,
            Meaning::Metadata | Meaning::Label => {
                return map.next_value_seed(Value { judge, meaning: Meaning::Label, name });
            }
            _ => fields::meaning(judge.api, &judge.folded),
        };
        seen.has_id |= judge.folded == "id";
        seen.has_contents |= !matches!(judge.folded.as_str(), "id" | "type" | "status");
        if judge.api == Api::Gemini
            && self.meaning == Meaning::Tool
            && !matches!(meaning, Meaning::Needs(_) | Meaning::ListNeeds(_) | Meaning::Delivery)
            && !fields::GEMINI_CLIENT_TOOLS.contains(&judge.folded.as_str())
        {
            judge.require(Feature::Tool(name), name)?;
        }
        let mut raw = || map.next_value::<&RawValue>().map(RawValue::get);
        match (judge.folded.as_str(), name) {
            _ if self.meaning == Meaning::Variables => {}
            (_, "type") => {
                seen.kind = map.next_value::<Option<Text>>()?.map(|text| text.0);
                return Ok(());
            }
            ("type", _) => return judge.refuse(format!("{} must be `type`", quoted(name))),
            (_, "external_web_access") => {
                return raw().map(|it| seen.external_web_access = Some(it));
            }
            ("indexedwebaccess", _) => return raw().map(|it| seen.indexed_web_access = Some(it)),
            (_, "url") if self.meaning == Meaning::Content => {
                return raw().map(|_| seen.has_url = true);
            }
            (_, "name") => seen.has_name = true,
            _ => {}
        }
        match meaning {
            Meaning::Data => map.next_value::<IgnoredAny>().map(drop),
            Meaning::Metadata if !judge.is_gateway => map.next_value::<IgnoredAny>().map(drop),
            // Most of a request is such strings, and skipping one is faster than decoding it.
            Meaning::Structure | Meaning::Content | Meaning::Items
                if judge.has_string_after(name) =>
            {
                map.next_value::<IgnoredAny>().map(drop)
            }
            Meaning::Needs(_) | Meaning::ListNeeds(_) | Meaning::Delivery => {
                match (meaning, raw()?) {
                    (_, "null") | (Meaning::ListNeeds(_), "[]") => Ok(()),
                    (Meaning::Needs(it) | Meaning::ListNeeds(it), _) => judge.require(it, name),
                    _ => judge.forbid_delivery(name),
                }
            }
            Meaning::Items => {
                let was_kept = mem::replace(&mut judge.allowance.is_kept, true);
                map.next_value_seed(Value { judge, meaning, name })?;
                judge.allowance.is_kept = was_kept;
                Ok(())
            }
            meaning => map.next_value_seed(Value { judge, meaning, name }),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        match self.meaning {
            Meaning::Prompt => self.judge.require(Feature::Files, self.name)?,
            Meaning::Container => self.judge.require(Feature::CodeExecution, self.name)?,
            _ => {}
        }
        let (first, mut seen) = (self.judge.names.len(), Seen::default());
        while let Some(Text(name)) = map.next_key()? {
            if self.judge.names.len() == first {
                seen.first_name = self.judge.offset_of(&name);
            }
            self.field(&name, &mut map, &mut seen)?;
        }
        self.judge.close(first)?;
        self.judge.object(self.meaning, &seen)
    }

    /// Google's parser takes one value for a list, so a list means what its items do.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { judge, meaning, name } = self;
        while items.next_element_seed(Value { judge, meaning, name })?.is_some() {}
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let Self { judge, meaning, name } = self;
        match meaning {
            _ if text.is_empty() => Ok(()),
            Meaning::Link | Meaning::FileLink | Meaning::Inline if text.starts_with("data:") => {
                Ok(())
            }
            Meaning::FileLink if fields::is_stored_file(text) => {
                judge.require(Feature::Files, name)?;
                judge.require(Feature::UrlSources, name)
            }
            Meaning::Container => {
                judge.require(Feature::Files, name)?;
                judge.require(Feature::CodeExecution, name)
            }
            Meaning::Metadata | Meaning::Extra => judge.refuse_setting(name),
            Meaning::Link | Meaning::FileLink => judge.require(Feature::UrlSources, name),
            Meaning::Inline if text.contains(':') => judge.require(Feature::UrlSources, name),
            Meaning::Model if fields::searches_by_itself(text) => {
                judge.require(Feature::WebSearch, text)
            }
            Meaning::Model if text.contains("projects/") => judge.forbid_delivery(text),
            Meaning::Project => judge.require(Feature::Project(text), text),
            Meaning::Tool => judge.require(Feature::Tool(text), text),
            _ => Ok(()),
        }
    }

    /// A project also has a number, which Google's parser takes for its name.
    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        match self.meaning {
            Meaning::Project => self.visit_str(&number.to_string()),
            _ => Ok(()),
        }
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }
}
