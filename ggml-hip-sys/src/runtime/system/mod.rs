//! The operating system's loader.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

#[test]
fn a_variable_reaches_the_system_and_the_c_runtime_and_goes_again() {
    unsafe extern "C" {
        fn getenv(name: *const std::ffi::c_char) -> *const std::ffi::c_char;
    }
    let (name, others) = ("LLAMA_HIP_TEST_VARIABLE", std::env::vars_os().count());
    for value in [Some("1"), Some("0,2"), None] {
        set_variable(name, value);
        assert_eq!(std::env::var(name).ok().as_deref(), value);
        // SAFETY: the name ends in a zero.
        let is_unset = unsafe { getenv(c"LLAMA_HIP_TEST_VARIABLE".as_ptr()) }.is_null();
        assert_eq!(is_unset, value.is_none());
    }
    assert_eq!(std::env::vars_os().count(), others);
}
