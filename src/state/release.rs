//! The version in a kernel's release string.

/// The major and the minor number of a release such as `6.12.9-amd64` or `4.8`.
pub fn kernel_version(release: &str) -> Option<[u32; 2]> {
    let mut numbers = release.trim().split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_suffix_may_follow_the_numbers() {
        for release in ["6.12", "6.12.9-amd64", "6.12-rc3", "6.12+bpo", "6.12_custom", "6.12rc1"] {
            assert_eq!(super::kernel_version(release), Some([6, 12]), "{release}");
        }
        assert_eq!(["", "6", "linux"].map(super::kernel_version), [None; 3]);
    }
}
