//! Versions, as llama.cpp, CMake and MSVC state them.

use semver::Version;

/// `0.8.0`, for `0.8.0-dev` and for `0.8.0 (785322d17f)`. What follows the numbers is left out, as
/// it need not be semantic versioning: Visual Studio's CMake is `3.21.21080301-MSVC_2`.
pub fn release(text: &str) -> Option<Version> {
    text.split(['-', ' ']).next()?.parse().ok()
}

#[test]
fn what_follows_the_numbers_is_left_out() {
    for text in [
        "3.21.0",
        "3.21.0-rc1",
        "3.21.0-MSVC_2",
        "3.21.0 (785322d17f)",
    ] {
        assert_eq!(release(text), Some(Version::new(3, 21, 0)), "{text}");
    }
    assert_eq!(release("b6000"), None);
}
