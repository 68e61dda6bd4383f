//! The programs are in `src/bin`. This library only has the snippets of the README and the guide compiled.

#[cfg(all(doctest, feature = "guide"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide/library.md")]
struct Snippets;
