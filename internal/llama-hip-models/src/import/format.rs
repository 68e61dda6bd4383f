use crate::SourceError;

/// The formats that llama.cpp can make without an importance matrix.
const NAMES: [&str; 19] = [
    "F32", "F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S",
    "Q4_1", "Q4_0", "IQ4_NL", "IQ4_XS", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K",
];

/// A floating-point type, with ggml's number for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Float {
    F32 = 0,
    F16 = 1,
    BF16 = 30,
}

impl Float {
    pub fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    /// llama.cpp's number for a file whose matrices have this type.
    pub fn file_type(self) -> u32 {
        if self == Self::BF16 { 32 } else { self as u32 }
    }
}

/// What the user asked to import as.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub name: &'static str,
    /// The type of the matrices in the file that the importer writes, and llama.cpp may quantise.
    pub float: Float,
}

impl Format {
    pub fn parse(quantization: Option<&str>) -> Result<Self, SourceError> {
        let typed = quantization.unwrap_or("F16");
        let wanted = typed
            .to_ascii_uppercase()
            .replace('-', "_")
            .replace("FP", "F");
        let name = NAMES
            .into_iter()
            .find(|&name| name == wanted)
            .ok_or_else(|| SourceError::Quantization {
                problem: format!("a model cannot be imported as {typed:?}"),
                choices: NAMES.map(String::from).into(),
            })?;
        let float = match name {
            "F32" => Float::F32,
            "BF16" => Float::BF16,
            _ => Float::F16,
        };
        Ok(Self { name, float })
    }

    pub fn is_quantized(self) -> bool {
        self.name.contains('Q')
    }
}
