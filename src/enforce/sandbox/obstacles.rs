//! Settings of a machine that keep a run's namespaces from being made, and their cures.

use super::error::Error;
use super::namespaces::NAMESPACES;
use crate::os::mounts;
use crate::os::sys;

/// Fails if a kind of namespace is switched off for the caller.
pub fn check_namespaces() -> Result<(), Error> {
    for (kind, _) in NAMESPACES {
        let setting = format!("user.max_{kind}_namespaces");
        if sys::setting::number(&setting) == Some(0) {
            return Err(Error::new(format!("{kind} namespaces are switched off")).cure(&format!(
                "Switch them on with {}.",
                sys::setting::command(&setting, 15_000)
            )));
        }
    }
    const DEBIAN: &str = "kernel.unprivileged_userns_clone";
    if sys::setting::number(DEBIAN) == Some(0) && !mounts::privileged() {
        return Err(Error::new("only root may make user namespaces")
            .cure(&format!("Allow them with {}.", sys::setting::command(DEBIAN, 1))));
    }
    Ok(())
}

/// Fails if AppArmor would leave a user namespace without capabilities, as on Ubuntu 24.04.
pub fn check_apparmor() -> Result<(), Error> {
    let restricted =
        sys::setting::number("kernel.apparmor_restrict_unprivileged_userns") == Some(1);
    let label = std::fs::read_to_string("/proc/self/attr/apparmor/current");
    let has_profile = label.is_ok_and(|label| label.trim() != "unconfined");
    if restricted && !has_profile && !mounts::privileged() {
        return Err(Error::new("AppArmor allows user namespaces only to programs with a profile").cure(
            "Install taintfs's: `taintfs generate apparmor | sudo tee /etc/apparmor.d/taintfs && \
             sudo apparmor_parser --replace /etc/apparmor.d/taintfs`.",
        ));
    }
    Ok(())
}

/// Adds to a failure of the set-up what most likely cures it.
pub(super) fn explain(failure: Error) -> Error {
    match check_namespaces().and_then(|()| check_apparmor()) {
        Err(obstacle) => failure.cure(&format!("Cause: {obstacle}")),
        Ok(()) if failure.has_cure() => failure,
        Ok(()) => failure.cure(mounts::CONTAINER_CURE),
    }
}
