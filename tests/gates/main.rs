//! The gates: MCP servers, channels and the network, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../common/mod.rs"]
mod common;

mod cascade;
mod channels;
mod claude;
mod client;
mod developer;
mod forge;
mod helpers;
mod interop;
mod kinds;
mod logins;
mod mcp;
mod mcp_faults;
mod mcp_url;
mod models;
mod network;
mod network_limits;
mod network_tools;
mod providers;
mod registries;
mod registry;
mod remotes;
mod remotes_ending;
mod remotes_limits;
mod report;
mod secrets;
mod signing;
mod sockets;
mod tls;
mod world;
