/// One of ggml's storage formats.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TensorType {
    id: u32,
    name: &'static str,
    block_values: u64,
    block_bytes: u64,
}

impl TensorType {
    /// The pinned `ggml_type` enum and its `type_traits`; the gaps are formats that ggml dropped.
    pub fn from_id(id: u32) -> Option<Self> {
        let (name, block_values, block_bytes) = match id {
            0 => ("F32", 1, 4),
            1 => ("F16", 1, 2),
            2 => ("Q4_0", 32, 18),
            3 => ("Q4_1", 32, 20),
            6 => ("Q5_0", 32, 22),
            7 => ("Q5_1", 32, 24),
            8 => ("Q8_0", 32, 34),
            9 => ("Q8_1", 32, 36),
            10 => ("Q2_K", 256, 84),
            11 => ("Q3_K", 256, 110),
            12 => ("Q4_K", 256, 144),
            13 => ("Q5_K", 256, 176),
            14 => ("Q6_K", 256, 210),
            15 => ("Q8_K", 256, 292),
            16 => ("IQ2_XXS", 256, 66),
            17 => ("IQ2_XS", 256, 74),
            18 => ("IQ3_XXS", 256, 98),
            19 => ("IQ1_S", 256, 50),
            20 => ("IQ4_NL", 32, 18),
            21 => ("IQ3_S", 256, 110),
            22 => ("IQ2_S", 256, 82),
            23 => ("IQ4_XS", 256, 136),
            24 => ("I8", 1, 1),
            25 => ("I16", 1, 2),
            26 => ("I32", 1, 4),
            27 => ("I64", 1, 8),
            28 => ("F64", 1, 8),
            29 => ("IQ1_M", 256, 56),
            30 => ("BF16", 1, 2),
            34 => ("TQ1_0", 256, 54),
            35 => ("TQ2_0", 256, 66),
            39 => ("MXFP4", 32, 17),
            40 => ("NVFP4", 64, 36),
            41 => ("Q1_0", 128, 18),
            42 => ("Q2_0", 64, 18),
            43 => ("F8_E4M3", 1, 1),
            _ => return None,
        };
        Some(Self {
            id,
            name,
            block_values,
            block_bytes,
        })
    }

    fn is_integer(self) -> bool {
        matches!(self.name, "I8" | "I16" | "I32" | "I64")
    }

    /// ggml calls a null dot-product function for the others.
    fn can_multiply(self) -> bool {
        !self.is_integer() && !matches!(self.name, "F64" | "Q8_1" | "Q8_K")
    }
}

pub(super) struct Tensor {
    pub name: String,
    /// Innermost dimension first.
    pub shape: [u64; 4],
    pub values: u64,
    pub bytes: u64,
    kind: TensorType,
}

impl Tensor {
    pub fn new(name: String, shape: [u64; 4], kind: TensorType) -> Result<Self, String> {
        let sizes = shape
            .into_iter()
            .try_fold(1, u64::checked_mul)
            .filter(|&values| values > 0 && shape[0].is_multiple_of(kind.block_values))
            .and_then(|values| {
                Some((
                    values,
                    (values / kind.block_values).checked_mul(kind.block_bytes)?,
                ))
            });
        match sizes {
            Some((values, bytes)) => Ok(Self {
                name,
                shape,
                values,
                bytes,
                kind,
            }),
            None => Err(format!(
                "tensor {name:?} of type {} cannot have the shape {shape:?}",
                kind.name
            )),
        }
    }

    /// ggml's number for its type.
    pub fn type_id(&self) -> u32 {
        self.kind.id
    }

    pub fn can_multiply(&self) -> bool {
        self.kind.can_multiply()
    }

    pub fn check_type(&self) -> Result<(), String> {
        let (name, kind) = (&self.name, self.kind.name);
        if self.is_applied_elementwise() && kind != "F32" {
            return Err(format!("tensor {name:?} has type {kind}, and must be F32"));
        }
        let is_index_table = self.kind.is_integer() && self.may_hold_indices();
        if !self.kind.can_multiply() && !is_index_table {
            return Err(format!(
                "tensor {name:?} has type {kind}, which cannot hold weights"
            ));
        }
        Ok(())
    }

    fn is_applied_elementwise(&self) -> bool {
        let name = &self.name;
        let is_vector = self.values == self.shape[0];
        is_vector && (name.contains("norm") || name.ends_with(".bias") || name.starts_with("rope_"))
    }

    /// Draft vocabularies and hash routing keep tables of ids among the weights.
    fn may_hold_indices(&self) -> bool {
        self.name.starts_with("d2t") || self.name.contains("tid2eid")
    }
}
