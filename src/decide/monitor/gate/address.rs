//! How close to this machine an IP address leads.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The later a scope comes, the more precisely the policy must name a host to reach it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Internet,
    Private,
    Loopback,
    /// A cloud's metadata and platform services, which give the machine's credentials to whoever
    /// asks. Link-local, multicast and reserved addresses count as these.
    Platform,
}

impl Scope {
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_ipv4(address),
            IpAddr::V6(address) => Self::of_ipv6(address),
        }
    }

    fn of_ipv4(address: Ipv4Addr) -> Self {
        match address.octets() {
            _ if is_ipv4_service(address) => Self::Platform,
            [169, 254, ..] | [192, 0, 0, _] | [224..=255, ..] => Self::Platform,
            [0 | 127, ..] => Self::Loopback,
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
            // Carrier-grade NAT, which overlay networks such as Tailscale use, and benchmarking.
            [100, 64..=127, ..] | [198, 18 | 19, ..] => Self::Private,
            _ => Self::Internet,
        }
    }

    fn of_ipv6(address: Ipv6Addr) -> Self {
        if is_ipv6_service(address) || possible_translations(address).any(is_ipv4_service) {
            return Self::Platform;
        }
        if let Some(embedded) = embedded_ipv4(address) {
            return Self::of_ipv4(embedded);
        }
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 0 | 1] => Self::Loopback,
            [0x2000..=0x3fff, ..] => Self::Internet,
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Self::Private,
            _ => Self::Platform,
        }
    }
}

/// The published IPv4 addresses of metadata and platform services.
fn is_ipv4_service(address: Ipv4Addr) -> bool {
    matches!(
        address.octets(),
        [169, 254, 169 | 170, _] // Most clouds, and AWS's container credentials
            | [169, 254, 0, 23] | [169, 254, 10, 10] | [100, 88, 222, 5] // Tencent
            | [169, 254, 42, 42] // Scaleway
            | [100, 100, 100, _] | [100, 100, 2, 136 | 138] // Alibaba, and Tailscale's local API
            | [100, 96, 0, 96] // Volcengine and BytePlus
            | [100, 80, 80, 80] // UCloud
            | [168, 63, 129, 16] // Azure
            | [192, 0, 0, 192] // Oracle
            | [192, 80, 8, 124] | [147, 75, 207, 207] // Equinix Metal
    )
}

/// The same for IPv6. All are unique local addresses.
fn is_ipv6_service(address: Ipv6Addr) -> bool {
    matches!(
        address.segments(),
        [0xfd00, 0xec2, ..] // AWS
            | [0xfd20, 0xce, 0, ..] // Google
            | [0xfd00, 0xc1, 0, ..] // Oracle
            | [0xfd00, 0xa9fe, 0xa9fe, ..] // Akamai
            | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42] // Scaleway
            | [0xfd00, 0x100, 0, 0, 0, 0, 0x100, 0x200] // Alibaba
            | [0xfd7a, 0x115c, 0xa1e0, 0, 0, 0, 0, 0x53] // Tailscale's local API
    )
}

/// The IPv4 address that a packet for a well-known NAT64, 6to4 or Teredo address is delivered to.
pub(super) fn embedded_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let (high, low) = match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => (high, low),
        [0x2001, 0, .., high, low] => (!high, !low),
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
}

/// A network may choose its own NAT64 prefix, of 32 to 96 bits (RFC 6052). These are the IPv4
/// addresses that `address` would stand for under each length. The last also covers ISATAP.
fn possible_translations(address: Ipv6Addr) -> impl Iterator<Item = Ipv4Addr> {
    // The ninth byte is reserved, and an embedded address skips it.
    let [_, _, _, _, a, b, c, d, _, e, f, g, h, i, j, k] = address.octets();
    let is_zero_suffix = [i, j, k] == [0; 3];
    let short = [[a, b, c, d], [b, c, d, e], [c, d, e, f], [d, e, f, g], [e, f, g, h]];
    short.into_iter().filter(move |_| is_zero_suffix).chain([[h, i, j, k]]).map(Ipv4Addr::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_scope(scope: Scope, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(Scope::of(address.parse().unwrap()), scope, "{address}");
        }
    }

    #[test]
    fn ordinary_addresses_fall_in_their_scopes() {
        assert_scope(Scope::Platform, "169.254.0.7 224.0.0.1 255.255.255.255 fe80::1 ff02::1");
        assert_scope(Scope::Loopback, "127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1");
        assert_scope(
            Scope::Private,
            "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 100.100.101.1 100.96.0.97
             fd00::1 fd00:42::43 fd7a:115c:a1e0::1 ::ffff:10.0.0.1 2002:c0a8:101::1",
        );
        assert_scope(
            Scope::Internet,
            "203.0.113.7 172.32.0.1 100.128.0.1 168.63.129.17 2001:db8::1 64:ff9b::cb00:7107
             2001:db8::a9fe:1234 2001:db8:a9fe:a9fe:1:2:3:4",
        );
    }

    #[test]
    fn metadata_services_are_known_in_every_form() {
        assert_scope(
            Scope::Platform,
            "fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1
             fd00:42::42 fd00:100::100:200 fe80::a9fe:a9fe",
        );
        let services = "169.254.169.254 169.254.170.2 169.254.170.23 169.254.0.23 169.254.42.42
            100.100.100.200 100.96.0.96 100.80.80.80 100.88.222.5 168.63.129.16 192.0.0.192
            192.80.8.124";
        for v4 in services.split_whitespace() {
            let address: Ipv4Addr = v4.parse().unwrap();
            let [a, b, c, d] = address.octets().map(|byte| format!("{byte:02x}"));
            let teredo = !address;
            let forms = format!(
                "{v4} ::ffff:{v4} ::{v4} ::ffff:0:{v4} 64:ff9b::{v4} 64:ff9b:1::{v4}
                 2002:{a}{b}:{c}{d}::1 2001:0:cb00:7107::{teredo} 2001:db8::5efe:{v4}
                 2001:db8:64::{v4} fd12:64::{v4} 2001:db8:{a}{b}:{c}{d}::
                 2001:db8:1{a}:{b}{c}:{d}:: 2001:db8:1:{a}{b}:{c}:{d}00::
                 2001:db8:1:2{a}:{b}:{c}{d}:: 2001:db8:1:2:{a}:{b}{c}:{d}00:0"
            );
            assert_scope(Scope::Platform, &forms);
        }
    }
}
