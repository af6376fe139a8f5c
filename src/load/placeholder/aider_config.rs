//! The variables that aider's settings assign, in the lists `set-env` and `api-key`.

use serde_json::{Map, Value};

use crate::decide::policy::providers;
use crate::decide::secret::is_secret_variable;

const VARIABLES: &str = "set-env";
/// Its `gemini=VALUE` sets `GEMINI_API_KEY`.
const KEYS: &str = "api-key";

/// Makes both lists one object, without the secrets for which the gate has no placeholder.
pub(super) fn unpack(mut settings: Value) -> Option<Value> {
    let fields = settings.as_object_mut()?;
    let mut variables = Map::new();
    for (list, ending) in [(VARIABLES, ""), (KEYS, "_API_KEY")] {
        let items = match fields.remove(list) {
            Some(Value::Array(items)) => items,
            one => Vec::from_iter(one),
        };
        for (name, value) in items.iter().filter_map(|item| item.as_str()?.split_once('=')) {
            let name = if list == KEYS { name.to_uppercase() } else { name.to_owned() };
            let (name, value) = (format!("{}{ending}", name.trim()), value.trim());
            let is_known = providers::of_key(name.as_ref()).is_some_and(|it| it.keys[0] == name);
            if is_known || (list != KEYS && !is_secret_variable(name.as_bytes(), value.as_bytes()))
            {
                variables.insert(name, value.into());
            }
        }
    }
    fields.extend((!variables.is_empty()).then(|| (VARIABLES.to_owned(), variables.into())));
    Some(settings)
}

/// Makes that object a list again.
pub(super) fn pack(settings: &mut Value) {
    if let Some(variables) = settings.get_mut(VARIABLES) {
        let pairs = variables.as_object().into_iter().flatten();
        *variables =
            pairs.filter_map(|(name, it)| Some(format!("{name}={}", it.as_str()?))).collect();
    }
}
