//! What a run is given so that its programs find the proxy, and trust its certificates.

use std::env;
use std::ffi::OsString;

use super::PROXY_PORT;
use super::trust::{BUNDLE, EXTRA, KEY_STORE};
use crate::decide::monitor::gate::socket::GATE;
use crate::load::config::roots::{BUNDLE_VARIABLES, EXTRA_VARIABLE};

/// Without these, Maven 3.9 and Maven 4's Apache transport ignore the JVM's proxy. The last keeps
/// Maven 3.9 from warning of the first.
const MAVEN: &str = "-Daether.connector.http.useSystemProperties=true \
    -Daether.transport.apache.useSystemProperties=true \
    -Dorg.slf4j.simpleLogger.log.org.eclipse.aether.transport.http.HttpTransporter=error";

/// The variables to set on a run's command. Programs reach the names in `direct` without the proxy.
/// `npm_has_own_roots` is whether its settings make npm ignore the variable that adds to those of Node.js.
pub fn environment(direct: &[String], npm_has_own_roots: bool) -> Vec<(OsString, OsString)> {
    let url = format!("http://127.0.0.1:{PROXY_PORT}");
    let mut variables = Vec::new();
    let mut set = |name: &str, value: OsString| variables.push((name.into(), value));

    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        let value = if name == "no_proxy" { direct.join(",") } else { url.clone() };
        set(name, value.clone().into());
        set(&name.to_uppercase(), value.into());
    }
    // These outrank a company proxy in a tool's own configuration file, which a run cannot reach.
    // Yarn 2 and later read no other. They have no `no_proxy`, so plain HTTP stays on the run's loopback.
    for name in
        ["CARGO_HTTP_PROXY", "npm_config_proxy", "npm_config_https_proxy", "YARN_HTTPS_PROXY"]
    {
        set(name, url.clone().into());
    }
    set("NODE_USE_ENV_PROXY", "1".into());
    let is_wanted = |name: &&str| match *name {
        // It outranks `http.sslCAInfo`, so it only takes the place of the owner's own.
        "GIT_SSL_CAINFO" => env::var_os(name).is_some(),
        // With it, npm parses every root again for each connection.
        "npm_config_cafile" => npm_has_own_roots,
        _ => true,
    };
    for name in BUNDLE_VARIABLES.into_iter().filter(is_wanted) {
        set(name, format!("{GATE}/{BUNDLE}").into());
    }
    set(EXTRA_VARIABLE, format!("{GATE}/{EXTRA}").into());

    let properties = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"));
    let not_proxied = direct.join("|").replace("::1", "[::1]");
    let store = format!("={GATE}/{KEY_STORE}");
    let store =
        [&store, "Type=JKS", "Password="].map(|it| format!("-Djavax.net.ssl.trustStore{it}"));
    let java =
        format!("{} -Dhttp.nonProxyHosts={not_proxied} {}", properties.join(" "), store.join(" "));
    set("JAVA_TOOL_OPTIONS", extended("JAVA_TOOL_OPTIONS", "", &format!("{java} {MAVEN}")));
    variables
}

fn extended(name: &str, default: &str, more: &str) -> OsString {
    let mut value = env::var_os(name).filter(|value| !value.is_empty()).unwrap_or(default.into());
    if !value.is_empty() {
        value.push(" ");
    }
    value.push(more);
    value
}
