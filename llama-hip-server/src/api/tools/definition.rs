//! A function tool, as clients write it.

use llama_hip::Tool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: Option<String>,
    pub parameters: Option<Value>,
}

impl From<Definition> for Tool {
    fn from(tool: Definition) -> Self {
        let no_parameters = || json!({"type": "object", "properties": {}});
        Self::new(
            tool.name,
            tool.description.unwrap_or_default(),
            tool.parameters.unwrap_or_else(no_parameters),
        )
    }
}
