//! What a package registry may be asked for.

use super::{Asked, Ruling};
use crate::decide::policy::Ecosystem;

pub fn judge(_: Ecosystem, _: Asked) -> Ruling {
    Ruling::refuse("no route of this registry is known")
}
