//! LongRoPE's two sets of factors: one for texts of up to a model's original length, and one for longer ones.

/// Keys that were computed with one set are wrong under the other.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum RopeFactors {
    /// The model has one set for every length.
    #[default]
    Fixed,
    /// For a text of up to this many tokens.
    Short(usize),
    /// For a text of more than this many.
    Long(usize),
}

impl RopeFactors {
    /// Those that the same model has for a text of `tokens`.
    pub(crate) fn for_text(self, tokens: usize) -> Self {
        match self {
            Self::Fixed => Self::Fixed,
            Self::Short(original) | Self::Long(original) if tokens > original => {
                Self::Long(original)
            }
            Self::Short(original) | Self::Long(original) => Self::Short(original),
        }
    }

    pub(crate) fn suit(self, tokens: usize) -> bool {
        self.for_text(tokens) == self
    }

    /// The longest text that has them.
    pub(super) fn longest_text(self) -> usize {
        match self {
            Self::Short(original) => original,
            Self::Fixed | Self::Long(_) => usize::MAX,
        }
    }

    /// Ends a saved state.
    pub(super) fn tag(self) -> &'static [u8] {
        match self {
            Self::Fixed => b"",
            Self::Short(_) => b"short factors",
            Self::Long(_) => b"long factors",
        }
    }
}
