//! The tokens in Codex's `config.toml`, in which each of the owner's providers may have one.

use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use crate::decide::monitor::gate::Target;

const PROVIDERS: &str = "model_providers";
const TOKEN: &str = "experimental_bearer_token";
const BASE_URL: &str = "base_url";

fn text<'a>(provider: &'a Item, name: &str) -> Option<&'a str> {
    provider.get(name)?.as_str()
}

fn endpoint(provider: &Item) -> Option<Target> {
    Target::of_url(text(provider, BASE_URL)?)
}

/// The token and base URL of the provider at `target`, or else of any that has a token.
pub(super) fn provider_at(config: &DocumentMut, target: &Target) -> Option<Value> {
    let all = config.get(PROVIDERS)?.as_table_like()?.iter().map(|(_, provider)| provider);
    let with_token = all.filter(|provider| text(provider, TOKEN).is_some());
    let best = with_token.min_by_key(|provider| endpoint(provider).as_ref() != Some(target))?;
    Some(json!({TOKEN: text(best, TOKEN), BASE_URL: text(best, BASE_URL)}))
}

/// `shown` with the tokens of `real`, or `placeholder` for each whose endpoint does not need the real one.
pub(super) fn for_run(
    real: &DocumentMut,
    mut shown: DocumentMut,
    placeholder: &str,
    needs_real: impl Fn(Option<&Target>) -> bool,
) -> String {
    let providers = shown.get_mut(PROVIDERS).and_then(Item::as_table_like_mut);
    for (name, provider) in providers.into_iter().flat_map(|table| table.iter_mut()) {
        if let Some(real) = real.get(PROVIDERS).and_then(|all| all.get(name.get()))
            && let (Some(token), Some(provider)) = (text(real, TOKEN), provider.as_table_like_mut())
        {
            let token = if needs_real(endpoint(real).as_ref()) { token } else { placeholder };
            provider.insert(TOKEN, toml_edit::value(token));
        }
    }
    shown.to_string()
}
