//! The turns of a conversation.

use serde::{Deserialize, Serialize};

use crate::{Picture, ToolCall};

/// Who wrote a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The application, giving instructions.
    System,
    /// The person.
    User,
    /// The model.
    Assistant,
    /// A tool that the model called.
    Tool,
}

/// One message of a conversation. Whatever its role, its text never becomes a control token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    /// Who wrote it.
    pub role: Role,
    /// Its text.
    pub content: String,
    /// What the model thought before it answered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls that the model made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The [`id`](ToolCall::id) of the call that a tool's message answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// Its pictures, each with the byte of `content` that it stands before. One past the end stands last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pictures: Vec<(usize, Picture)>,
}

impl Message {
    /// A message of text alone.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            reasoning: String::new(),
            tool_calls: Vec::new(),
            tool_call_id: None,
            pictures: Vec::new(),
        }
    }

    /// Instructions for the model.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new(Role::System, content)
    }

    /// What the person wrote.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    /// What the model answered.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new(Role::Assistant, content)
    }

    /// The result of the call with this [`id`](ToolCall::id).
    pub fn tool_result(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            tool_call_id: Some(call_id.into()),
            ..Self::new(Role::Tool, content)
        }
    }

    /// Adds a picture after what it holds.
    ///
    /// ```no_run
    /// # #[cfg(feature = "pictures")] {
    /// use llama_hip::{Message, Model, Picture};
    ///
    /// let mut chat = Model::load("hf:HuggingFaceTB/SmolVLM-256M-Instruct")?.chat()?;
    /// let (before, after) = (Picture::open("before.jpg")?, Picture::open("after.jpg")?);
    /// let question = Message::user("What changed from ").picture(before).text(" to ").picture(after).text("?");
    /// println!("{}", chat.send(question)?.finish()?.text);
    /// # }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    #[must_use]
    pub fn picture(mut self, picture: Picture) -> Self {
        self.pictures.push((self.content.len(), picture));
        self
    }

    /// Adds text after what it holds.
    #[must_use]
    pub fn text(mut self, text: &str) -> Self {
        self.content += text;
        self
    }
}

/// What the person wrote.
impl<T: AsRef<str> + ?Sized> From<&T> for Message {
    fn from(text: &T) -> Self {
        Self::user(text.as_ref())
    }
}

/// What the person wrote.
impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}
