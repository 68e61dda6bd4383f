//! `encrypted_content`, which clients store and send back unread. Ours is only marked, as it hides nothing from them.

const MARK: &str = "llama-hip:";
/// How OpenAI's own starts: it is a Fernet token.
const FOREIGN: &str = "gAAAA";

pub fn seal(text: &str) -> String {
    format!("{MARK}{text}")
}

/// `None` for what another server has sealed.
pub fn open(content: &str) -> Option<&str> {
    content.strip_prefix(MARK)
}

/// Codex also passes a call's argument on in this field, and our models write those in plain text.
pub fn argument(content: &str) -> &str {
    match content.starts_with(FOREIGN) {
        true => "[A text that another server has encrypted]",
        false => content,
    }
}
