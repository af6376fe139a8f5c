//! Which Go modules a mirror may be asked for. A module's path names a host, and a mirror that does not
//! have the module asks that host for it, with the whole path.

/// Hosts that show no customer the requests that they get, and lead only to each other: forges, the
/// names of large projects, and names that are reserved for examples.
const WELL_KNOWN: &str = "github.com gitlab.com bitbucket.org codeberg.org git.sr.ht gopkg.in \
    golang.org google.golang.org cloud.google.com firebase.google.com go.googlesource.com cel.dev \
    k8s.io sigs.k8s.io helm.sh knative.dev istio.io oras.land gvisor.dev go.etcd.io \
    go.opentelemetry.io go.opencensus.io go.uber.org go.mongodb.org go.yaml.in go.starlark.net \
    go.temporal.io go4.org gocloud.dev gonum.org gorm.io entgo.io ariga.io modernc.org mvdan.cc \
    honnef.co rsc.io filippo.io dario.cat gotest.tools connectrpc.com buf.build cuelang.org \
    tailscale.com nhooyr.io lukechampine.com gomodules.xyz charm.land fyne.io \
    example.com example.net example.org";

pub(super) fn is_well_known(module: &str) -> bool {
    WELL_KNOWN.split(' ').any(|host| is_below(module, host))
}

/// Whether one of an entry's `origins` is the owner's word for fetching the module.
pub(super) fn is_allowed(module: &str, origins: &[String]) -> bool {
    let module = module.replace('!', "");
    origins.iter().any(|origin| origin == "*" || is_below(&module, &origin.to_ascii_lowercase()))
}

fn is_below(module: &str, origin: &str) -> bool {
    module.strip_prefix(origin).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
