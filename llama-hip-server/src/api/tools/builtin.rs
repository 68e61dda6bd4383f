//! Tools that a client runs, but lists with no schema, since the maker's models were trained on them.
//! The parameters are those that the makers' clients read.

use serde_json::{Value, json};

use super::definition::Definition;

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Definition {
    Definition {
        name: name.into(),
        description: Some(description.into()),
        parameters: Some(json!({"type": "object", "properties": properties, "required": required})),
    }
}

fn string(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn list(kind: &str, description: &str) -> Value {
    json!({"type": "array", "items": {"type": kind}, "description": description})
}

/// OpenAI's.
pub fn shell() -> Definition {
    let properties = json!({
        "commands": list("string", "Command lines, which are run in order"),
        "timeout_ms": {"type": "integer"},
    });
    tool("shell", "Runs shell commands.", properties, &["commands"])
}

/// OpenAI's.
pub fn local_shell() -> Definition {
    let properties = json!({
        "command": list("string", "The program and its arguments"),
        "working_directory": {"type": "string"},
        "timeout_ms": {"type": "integer"},
    });
    tool("local_shell", "Runs a program.", properties, &["command"])
}

/// OpenAI's.
pub fn apply_patch() -> Definition {
    let properties = json!({
        "type": {"type": "string", "enum": ["create_file", "update_file", "delete_file"]},
        "path": {"type": "string"},
        "diff": string(
            "To create: each line of the file after a +. To update: hunks that open with a line of @@, \
             whose lines start with a space if they stay, - if they go and + if they are new. To delete: empty",
        ),
    });
    let description = "Creates, changes or deletes one file.";
    tool(
        "apply_patch",
        description,
        properties,
        &["type", "path", "diff"],
    )
}

/// Anthropic's, by a type such as `bash_20250124`.
pub fn anthropic(kind: &str, name: &str) -> Option<Definition> {
    let editor = |description, commands: &[&str], more: Value| {
        let mut properties = json!({
            "command": {"type": "string", "enum": commands},
            "path": string("The file or folder"),
            "view_range": list("integer", "For view: the first and last line, from 1"),
            "file_text": string("For create: all of the file"),
            "old_str": string("For str_replace: text that the file has exactly once"),
            "new_str": string("For str_replace: what takes its place"),
            "insert_line": {"type": "integer", "description": "For insert: the line after which the text goes, or 0"},
            "insert_text": string("For insert: the text"),
        });
        for (name, schema) in more.as_object().into_iter().flatten() {
            properties[name] = schema.clone();
        }
        tool(name, description, properties, &["command"])
    };
    Some(match kind.rsplit_once('_')?.0 {
        "bash" => tool(
            name,
            "Runs a command in a bash session that lasts between calls.",
            json!({"command": {"type": "string"}, "restart": {"type": "boolean"}}),
            &[],
        ),
        "text_editor" => editor(
            "Shows, creates and edits files.",
            &["view", "create", "str_replace", "insert"],
            json!({"new_str": string("For str_replace: what takes its place. For insert: the same as insert_text")}),
        ),
        "memory" => editor(
            "Keeps notes in files under /memories, which outlast this conversation. View that folder first.",
            &[
                "view",
                "create",
                "str_replace",
                "insert",
                "delete",
                "rename",
            ],
            json!({"old_path": string("For rename"), "new_path": string("For rename")}),
        ),
        _ => return None,
    })
}
