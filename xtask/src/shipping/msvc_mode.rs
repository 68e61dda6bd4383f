pub const PACKAGES: [&str; 3] = ["clang-19", "libc++-19-dev", "libwine-dev"];
pub fn check(_: &crate::debian::Root, _: &str) -> anyhow::Result<()> {
    Ok(())
}
