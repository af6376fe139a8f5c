//! Deciding which of the caller's variables a run gets.

use std::path::Path;

use crate::decide::monitor::gate::{Variable, keys};
use crate::decide::monitor::{Monitor, Verdict};
use crate::enforce::gate::keys::Keys;
use crate::enforce::session::{Action, Caller, Halt, Refused, Session};
use crate::serve::control::{Run, Withheld};

struct ReadVariable<'a>(&'a Variable);

impl Action for ReadVariable<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read_variable(self.0)
    }
}

/// Gives the gate its keys, and raises the taint for the variables that pass. The run's ceiling must be in force.
pub(super) fn admit(
    session: &Session,
    gate: &Keys,
    run: &Run,
    pid: u32,
) -> Result<Withheld, Refused> {
    let (withheld, passed): (Vec<_>, Vec<_>) = session.consult(true, |monitor| {
        run.variables.iter().partition(|variable| monitor.withholds(variable))
    });
    let caller = Caller { pid, operation: "env" };
    for variable in &passed {
        while let Err(halt) = session.permit(caller, true, ReadVariable(variable)) {
            match halt {
                Halt::Raise(cause) => session.raise(caller, cause)?,
                Halt::Unread(questions) => session.history().read(&session.policy(), &questions),
                Halt::Refused(refused) => return Err(refused),
            }
        }
    }
    let keeps_path = passed.iter().any(|variable| variable.is_requested && variable.name == "PATH");
    let path = session.consult(true, |monitor| {
        let dirs = run.sources.search_path().iter().filter(|_| !keeps_path);
        let dirs = dirs.filter(|dir| monitor.withholds_from_path(dir, Path::new(&run.workdir)));
        dirs.map(Into::into).collect()
    });
    let policy = session.policy();
    gate.accept(&policy, &run.variables, &run.keys);
    let (replaced, withheld): (Vec<&Variable>, Vec<_>) = session
        .consult(true, |monitor| withheld.iter().partition(|variable| monitor.replaces(variable)));
    let replaced = replaced.iter().filter_map(|variable| variable.name.to_str());
    let missing = keys::missing_variables(&policy, &run.variables, &run.keys.endpoints);
    Ok(Withheld {
        names: withheld.iter().map(|variable| variable.name.clone()).collect(),
        placeholders: replaced.chain(missing).map(str::to_owned).collect(),
        path,
    })
}
